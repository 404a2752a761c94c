"""How a run was tested, and what its scores are therefore worth."""

from htkwrap.report.blocks import Context, counted, listed

WORTH = {
    False: "No tested speaker is heard in training, so the score holds for new speakers in such recordings.",
    True: "The same speakers are heard in training and test, so the score does not hold for new speakers.",
    None: "Some speakers are unknown and may be on both sides, so the score may not hold for new ones.",
}


def protocols_in_words(context: Context) -> list[str]:
    """A paragraph for each, and one on augmentation."""
    paragraphs = [
        f"Protocol {context.protocol(name)}: "
        + " ".join([_split(context, name), WORTH[shared], *_help_given(context, name)])
        for name, shared in context.shared_speakers.items()
    ]
    if augment := context.plan.recipe.augment:
        kinds = listed([name for name, value in augment if value and name != "copies"])
        copies = counted(augment.copies, "altered copy", "altered copies")
        paragraphs.append(f"Training was augmented with {copies} of each item ({kinds}). No copy is tested.")
    return paragraphs


def _split(context: Context, name: str) -> str:
    protocol = context.plan.recipe.protocols[name]
    match protocol.split:
        case "random":
            splits = counted(protocol.repeats, "seeded split")
            return f"{splits}, each testing {100 * protocol.test:g} % of the items."
        case "fixed":
            dev = ", with its dev part for tuning" * any(len(fold.dev) for fold in context.plan.folds[name])
            return f"the training and test parts that the column {protocol.column} names{dev}."
        case "corpus":
            return "trained on the corpus, and tested on the test corpus."
        case "matrix":
            return "trained on one corpus at a time. The score pools the cells of the table Across corpora."
    if protocol.folds:
        return f"the items are tested in folds by {protocol.column}, each by a system trained on the others."
    return f"each {protocol.column} in turn is tested by a system trained on the others."


def _help_given(context: Context, name: str) -> list[str]:
    """What a system knows of the tested speech, beyond the item itself."""
    protocol, sentences = context.plan.recipe.protocols[name], []
    if protocol.normalise:
        sentences.append(
            "Measures are standardised over all of each speaker's items, without their labels, "
            "so it takes many varied recordings of a new speaker to reach this score."
        )
    if protocol.enrol:
        sentences.append(
            f"Each speaker is enrolled with {counted(protocol.enrol, 'neutral item')} of their own, "
            "which are not tested; a new speaker needs the same."
        )
    if context.plan.recipe.audio.level != "none" and protocol.level_from == "corpus":
        sentences.append("The gain comes from all of the corpus's neutral speech, test files included.")
    return sentences
