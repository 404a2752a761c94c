"""Licensed corpora in their true layouts, with synthetic speech. Each function returns its folder."""

import numpy as np
import soxr

from htkwrap.data.synthetic import (
    PAUSE,
    RATE,
    draw_voice,
    draw_words,
    format_timit_labels,
    save,
    speak,
    write_table,
)

USER_STATES = {
    "Neutral": "neutral",
    "Freude/Erfolg\tstark": "happiness",
    '"Arger/Mi"serfolg\tschwach': "anger",
    "Ratlosigkeit\tschwach": "sadness",
    '"Uberlegen/Nachdenken\tstark': "sadness",
    '"Uberraschung/Verwunderung\tschwach': "happiness",
    "Restklasse": "neutral",
}


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def timit(folder, *, upper=False, kaggle=False, speakers=12, sentences=4):
    """SPHERE audio; every fourth speaker is in the test part. Kaggle's copy has a RIFF twin of each file."""
    random = np.random.default_rng(11)
    case = str.upper if upper or kaggle else str.lower
    root = folder / "data" if kaggle else folder
    for number in range(speakers):
        gender = "female" if number % 3 == 0 else "male"
        voice = draw_voice(gender, random)
        code = f"{gender[0]}a{chr(97 + number // 26)}{chr(97 + number % 26)}0"
        home = root / case(f"{'test' if number % 4 == 3 else 'train'}/dr{number % 8 + 1}/{code}")
        for stem in ["sa1", "sa2", f"si{500 + number}", *(f"sx{n}" for n in range(3, 10))][:sentences]:
            speech = speak([PAUSE, *draw_words(7, random), PAUSE], voice, "neutral", random)
            save(home / case(f"{stem}.wav"), speech.samples, container="NIST")
            if kaggle:
                save(home / f"{stem.upper()}.WAV.wav", speech.samples)
            for suffix, text in format_timit_labels(speech).items():
                (home / case(stem + suffix)).write_text(text)
    write(root / case("doc/spkrinfo.txt"), ["; speaker information"])
    return folder


def ema(folder):
    """All 680 files. 600 are shared sentences; every fifth prompt has no votes."""
    random = np.random.default_rng(12)
    emotions = {"happy": "happiness", "angry": "anger", "sad": "sadness", "neutral": "neutral"}
    sentences = [draw_words(3, random) for _ in range(14)]
    notes = folder / "HumanEval"
    orders = {}
    for group, count in [("ab", 14), ("ls_jn", 10)]:
        order = orders[group] = random.permutation(np.repeat(np.arange(count), 5))
        prompts = [f" {prompt}.  {' '.join(sentences[s])} " for prompt, s in enumerate(order, 1)]
        write(notes / f"ema_{count}sents_rand_{group}.txt", prompts)
        places = ["\t".join(map(str, [s + 1, *np.flatnonzero(order == s) + 1])) for s in range(10)]
        write(notes / f"matched_uid_{group}.txt", ["Sent\tUtterance", *places])
    for speaker, name, gender in [("ab", "abe", "male"), ("jn", "joy", "female"), ("ls", "lau", "female")]:
        voice = draw_voice(gender, random)
        votes = ["WaveFile\tHappy\tAngry\tSad\tNeutral\tOther"] if speaker == "ls" else []
        for label, emotion in emotions.items():
            for prompt, sentence in enumerate(orders["ab" if speaker == "ab" else "ls_jn"], 1):
                stem = f"4emo_{speaker}_{label}_{prompt:02}" + (
                    "" if speaker == "jn" else f"_{prompt + 1:03}"
                )
                speech = speak([PAUSE, *sentences[sentence], PAUSE], voice, emotion, random)
                save(folder / speaker / "Wavfiles" / f"{stem}.wav", speech.samples)
                if prompt % 5:
                    agree = 3 + prompt % 2
                    counts = [*(agree * (other == label) for other in emotions), 4 - agree]
                    votes.append("\t".join([stem if speaker == "jn" else f"{stem}.wav", *map(str, counts)]))
        write(notes / f"best_{name}_files.txt", votes)
    return folder


def ccd(folder):
    """240 short calls at 8 kHz by 30 speakers, a quarter negative. Agreement is 0.5, 0.75 or 1."""
    random = np.random.default_rng(13)
    rows = []
    for caller in range(30):
        gender = "female" if caller % 2 else "male"
        voice = draw_voice(gender, random)
        for turn in range(8):
            label, emotion = ("negative", "anger") if turn < 2 else ("neutral", "neutral")
            speech = speak([PAUSE, *draw_words(random.integers(1, 5), random), PAUSE], voice, emotion, random)
            name = f"calls/{caller:03}_{turn}.wav"
            save(folder / name, soxr.resample(speech.samples, RATE, 8000), 8000)
            rows.append([name, label, f"{caller:03}", gender, [1, 1, 1, 0.75, 0.5][(caller + turn) % 5]])
    write_table(folder / "labels.csv", ["path", "emotion", "speaker", "gender", "agreement"], rows)
    return folder


def smartkom(folder):
    """Eight users with 21 turns each: 14 of one state, 4 of two, 2 of three and 1 of four."""
    random = np.random.default_rng(14)
    states = list(USER_STATES)
    speakers = {f"AA{chr(65 + number)}": "female" if number % 2 else "male" for number in range(8)}
    for number, (speaker, gender) in enumerate(speakers.items(), 1):
        turns = [[state] for state in states * 2]
        # The first four states stay apart under the paper's merge.
        turns += [list(random.permutation(states[:4])[:count]) for count in (2, 2, 2, 2, 3, 3, 4)]
        session = f"w{number:03}_pk"
        _session(folder / "SK-Public" / session, speaker, draw_voice(gender, random), turns, random)
    write_table(folder / "speakers.csv", ["speaker", "gender"], speakers.items())
    return folder


def _session(home, speaker, voice, turns, random):
    pieces, at = [], 0
    tiers = {"ORT": [], "TRN": [], "USH": [], "MAU": []}
    for number, states in enumerate(turns, 1):
        # The system speaks between the turns. A state starts within that gap, not with its turn.
        pieces.append(random.normal(0, 2e-4, 4000))
        state_begin, at = at, at + 4000
        turn_begin, first_word = at, len(tiers["ORT"])
        tiers["ORT"].append(f'{first_word}\t<"ahm>')
        for state in states:
            speech = speak([PAUSE, *draw_words(3, random), PAUSE], voice, USER_STATES[state], random)
            links = {word: len(tiers["ORT"]) + place for place, word in enumerate(speech.words)}
            tiers["ORT"] += [f"{link}\t{word.label}" for word, link in links.items()]
            for start, end, phone in speech.phones:
                link = next((link for word, link in links.items() if word.start <= start < word.end), -1)
                times = f"{at + round(start * RATE)}\t{round((end - start) * RATE) - 1}"
                tiers["MAU"].append(f"{times}\t{link}\t{'<p:>' if phone == PAUSE else phone}")
            pieces.append(speech.samples)
            at += len(speech.samples)
            tiers["USH"].append(f"{state_begin}\t{at - state_begin - 1}\t{state}")
            state_begin = at
        links = ",".join(map(str, range(first_word, len(tiers["ORT"]))))
        tiers["TRN"].append(f"{turn_begin}\t{at - turn_begin - 1}\t{links}\t{number:03}")
    save(home / f"{home.name}d.wav", np.concatenate(pieces))
    save(home / f"{home.name}w.wav", pieces[0])
    header = [
        "LHD: Partitur 1.2.11",
        "REP: Muenchen",
        "SNB: 2",
        f"SAM: {RATE}",
        "SBF: 01",
        "SSB: 16",
        "NCH: 1",
    ]
    body = [f"{tier}:\t{entry}" for tier, entries in tiers.items() for entry in entries]
    write(home / f"{home.name}_{speaker}.par", [*header, f"SPN: {speaker}", "LBD:", *body])
    system = ["ORT:\t0\twillkommen", "TRN:\t0\t3999\t0\t000"]
    write(home / f"{home.name}_SMA.par", [*header, "SPN: SMA", "LBD:", *system])


def iemocap(folder):
    """Five sessions of two dialogs, in which each actor says seven sentences, one without a verdict."""
    random = np.random.default_rng(15)
    codes = {"ang": "anger", "hap": "happiness", "exc": "happiness", "sad": "sadness", "neu": "neutral"}
    codes |= {"fru": "anger", "xxx": "neutral"}
    for number in range(1, 6):
        home = folder / f"Session{number}"
        voices = {"F": draw_voice("female", random), "M": draw_voice("male", random)}
        for dialog in (f"Ses{number:02}F_impro01", f"Ses{number:02}M_script01_2"):
            verdicts = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]"]
            lines = []
            pieces = []
            start = 0
            for turn, (code, emotion) in enumerate(codes.items()):
                for actor, voice in voices.items():
                    name = f"{dialog}_{actor}{turn:03}"
                    speech = speak([PAUSE, *draw_words(3, random), PAUSE], voice, emotion, random)
                    save(home / "sentences" / "wav" / dialog / f"{name}.wav", speech.samples)
                    end = start + len(speech.samples) / RATE
                    verdicts += ["", f"[{start:.4f} - {end:.4f}]\t{name}\t{code}\t[2.0000, 2.5000, 2.0000]"]
                    verdicts += ["C-E1:\tSadness;\t()", "A-E3:\tval 2; act 3; dom  2;\t()"]
                    lines += [f"{name} [{start:08.4f}-{end:08.4f}]: [BREATHING] {speech.text}", "M: Mmhmm."]
                    pieces.append(speech.samples)
                    start = end
            write(home / "dialog" / "EmoEvaluation" / f"{dialog}.txt", verdicts)
            write(home / "dialog" / "transcriptions" / f"{dialog}.txt", lines)
            save(home / "dialog" / "wav" / f"{dialog}.wav", np.concatenate(pieces))
    return folder
