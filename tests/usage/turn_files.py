"""Turns as other programs write them. Each is (start, end, speaker, text)."""

import json
from xml.sax.saxutils import escape, quoteattr

from praatio import textgrid


def clock(seconds, mark="."):
    return f"{int(seconds // 3600):02}:{int(seconds % 3600 // 60):02}:{seconds % 60:06.3f}".replace(".", mark)


def rttm(turns, name="talk"):
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {who} <NA> <NA>\n"
        for start, end, who, _ in turns
    )


def cues(turns, line, identifier="{number}", mark=".", head="WEBVTT\n\n"):
    return head + "".join(
        f"{identifier.format(number=number, who=who)}\n{clock(start, mark)} --> {clock(end, mark)}\n"
        f"{line.format(who=who, text=text)}\n\n"
        for number, (start, end, who, text) in enumerate(turns, 1)
    )


def whisperx(turns):
    def words(start, end, who, text):
        step = (end - start) / len(text.split())
        return [
            {"word": word, "start": start + n * step, "end": start + (n + 1) * step, "speaker": who}
            for n, word in enumerate(text.split())
        ]

    # The first segment runs over a change of speaker.
    segments = [turns[:2], *([turn] for turn in turns[2:])]
    return json.dumps(
        {
            "segments": [
                {
                    "start": own[0][0],
                    "end": own[-1][1],
                    "speaker": own[0][2],
                    "text": " ".join(each[3] for each in own),
                    "words": [word for each in own for word in words(*each)],
                }
                for own in segments
            ]
        }
    )


def elan(turns):
    """With the words on a dependent tier, as field linguists have them."""
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{n}{edge}" TIME_VALUE="{round(1000 * turn[edge])}"/>'
        for n, turn in enumerate(turns)
        for edge in (0, 1)
    )
    tiers = ""
    for place, who in enumerate(dict.fromkeys(turn[2] for turn in turns)):
        own = [(n, turn) for n, turn in enumerate(turns) if turn[2] == who]
        tiers += f'<TIER TIER_ID="ref{place}" PARTICIPANT={quoteattr(who)}>'
        for n, _ in own:
            tiers += f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" '
            tiers += f'TIME_SLOT_REF1="t{n}0" TIME_SLOT_REF2="t{n}1">'
            tiers += f"<ANNOTATION_VALUE>talk_{n:03}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        tiers += f'</TIER><TIER TIER_ID="tx@{place}" PARENT_REF="ref{place}" PARTICIPANT={quoteattr(who)}>'
        for n, turn in own:
            tiers += f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="b{n}" ANNOTATION_REF="a{n}">'
            tiers += f"<ANNOTATION_VALUE>{escape(turn[3])}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
        tiers += "</TIER>"
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>\n"


def save_tiers(path, tiers, form="long_textgrid"):
    grid, end = textgrid.Textgrid(), max(each[1] for entries in tiers.values() for each in entries)
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, end))
    grid.save(str(path), form, includeBlankSpaces=True)
    return path.read_text("utf-8")


def by_speaker(turns, name="{}"):
    return {
        name.format(who): [(start, end, text) for start, end, own, text in turns if own == who]
        for _, _, who, _ in turns
    }


def written(turns, scratch):
    """By the file's name."""
    path, lines = scratch / "scratch.TextGrid", [(start, end, text) for start, end, _, text in turns]
    return {
        "pyannote.rttm": rttm(turns),
        "teams.vtt": cues(
            turns, "<v {who}>{text}</v>", "a1b2/{number}-0", head="WEBVTT\n\nNOTE made by: a program\n\n"
        ),
        "zoom.vtt": cues(turns, "{who}: {text}"),
        "webex.vtt": cues(turns, "{text}", '{number} "{who}" (123)'),
        "whisperx.srt": cues(turns, "[{who}]: {text}", mark=",", head=""),
        "meet.srt": cues(turns, "({who})\n<i>{text}</i>", mark=",", head=""),
        "whisperx.json": whisperx(turns),
        "field.eaf": elan(turns),
        "speakers.TextGrid": save_tiers(path, by_speaker(turns) | {"notes": [(0, 1, "a door")]}),
        "aligner.TextGrid": save_tiers(
            path, by_speaker(turns, "{} - phones") | by_speaker(turns, "{} - words"), "short_textgrid"
        ),
        "diariser.TextGrid": save_tiers(path, {"Speaker": [turn[:3] for turn in turns], "Text": lines}),
        "table.csv": "Interview 1\n\nSprecher;Begin time;End time;Transcript\n"
        + "".join(
            f"{who};{start:.3f};{end:.3f};{text}\n".replace(".", ",", 2) for start, end, who, text in turns
        ),
    }
