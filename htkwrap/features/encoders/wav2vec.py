"""Runs wav2vec 2.0 and its relatives through Transformers' classes, up to the last layer in use."""

from collections.abc import Iterator, Sequence

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor

from htkwrap.features.encoders.checkpoint import Checkpoint

CLASSES = {"wav2vec2": "Wav2Vec2Model", "hubert": "HubertModel", "wavlm": "WavLMModel"}


class Wav2Vec:
    """A wav2vec 2.0, HuBERT or WavLM model, cut off after `depth` layers."""

    def __init__(self, checkpoint: Checkpoint, depth: int, device: torch.device, dtype: torch.dtype) -> None:
        self.standardises, self.device, self.dtype = checkpoint.design.standardises, device, dtype
        transformers.logging.set_verbosity(transformers.logging.ERROR)  # it would list the layers left out
        transformers.logging.disable_progress_bar()
        # We name the class and hand it the tensors, so a checkpoint cannot name code or other files.
        architecture = getattr(transformers, CLASSES[checkpoint.family])
        # HuBERT's layers read adapter_attn_dim, though its configuration does not declare it.
        settings = architecture.config_class().to_dict() | {"adapter_attn_dim": None}
        settings |= {key: checkpoint.config[key] for key in settings.keys() & checkpoint.config.keys()}
        settings |= {"num_hidden_layers": depth, "add_adapter": False}  # that adapter follows the last layer
        config = architecture.config_class.from_dict(settings)
        self.model, report = architecture.from_pretrained(
            None,
            config=config,
            state_dict={
                key: tensor for path in checkpoint.weights for key, tensor in load_file(path).items()
            },
            dtype=torch.float32,
            output_loading_info=True,
        )
        if missing := set(report["missing_keys"]) - {"masked_spec_embed"}:  # which only training uses
            raise KeyError(min(missing))
        if config.do_stable_layer_norm:  # this one belongs after the whole model's last layer
            self.model.encoder.layer_norm = torch.nn.Identity()
        self.model.to(device)

    def run_layers(self, pieces: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """Yield, for each layer from the first, each piece's (frames, width).

        Pieces go one by one: the first convolution is normalised over time, so padding would change it.
        """
        yield from map(list, zip(*map(self._compute_hidden_states, pieces), strict=True))

    def _compute_hidden_states(self, samples: Tensor) -> list[Tensor]:
        if self.standardises:
            samples = (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            states = self.model(samples[None], output_hidden_states=True).hidden_states
        return [state[0].float() for state in states[1:]]
