"""A person at work on a library of videos and on a training set made from it, as a state machine.

Each video and clip has the set of `states` that it may be in: a person's text, DROPPED, or MODEL for the
model's caption. There is one, unless the person's steps leave it open, as after renaming two copies.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from clips import remux
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from studio import KILLED, SUBJECTS, Studio, best, lines, set_as_trained, texts_in

from divcap.data import read_results
from divcap.data.corrections import Corrections

RESULTS, MANIFEST = "r.jsonl", "set/manifest.jsonl"
MODEL, DROPPED = "the model's", "dropped"
STEMS = [f"v/{number:03}" for number in range(1, 7)]
WORDS = ("", "ohwx", "sks")
FORMATS = ("musubi", "onetrainer", "diffusion-pipe", "musubi-jsonl")
# Why a clip that nobody dropped may be out of the set, until it is cut again.
OUT_OF_REACH = ("missing", "damaged")
NOT_OURS = {"set/cam2-20230101-1672531200.mp4": b"holiday", "set/notes.md": b"notes", "v/list.md": b"list"}

# What all sessions have done.
tally = Counter()
picks = st.integers(0, 59)
# Two runs in three go to their end. The others are killed at some write, or fill the disk there.
mishaps = st.one_of(
    st.none(), st.none(), st.tuples(st.sampled_from(range(64)), st.sampled_from([False, False, True]))
)


def machine_settings(examples, steps):
    return settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


@dataclass(eq=False)
class Work:
    """`typed` is in a file that no run has seen yet. `undo` is a change, and the states before it."""

    states: set = field(default_factory=lambda: {MODEL})
    typed: str | None = None
    undo: tuple | None = None

    def change(self, state, number):
        self.undo, self.states = (number, self.states), {state}

    def take_up(self, *, surely):
        if self.typed:
            self.states, self.undo = ({self.typed} if surely else self.states | {self.typed}), None
        if surely:
            self.typed = None


@dataclass(eq=False)
class Video:
    """`sidecar` is where the last export put its `.txt`. `note` is in a field of the person's own."""

    subject: int
    path: Path
    content: bytes = field(repr=False)
    work: Work = field(default_factory=Work)
    sidecar: Path | None = None
    note: str | None = None


def state_of(line):
    if not line.captions:
        return DROPPED
    return re.search(r"mine \d+", best(line))[0] if "mine" in best(line) else MODEL


def subject_of(line):
    return int(re.search(r"subject (\d)", best(line))[1])


def choose(items, pick):
    return items[pick % len(items)] if items else None


class User(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.studio, self.serial = Studio(), count()
        self.videos, self.gone = [], []
        # Subjects that have had two files, so that content alone does not say which video a line is of.
        self.copied = set()
        self.clips, self.lengths = {}, defaultdict(set)
        self.written = set()
        self.results_are_current = self.sidecars_are_current = self.set_is_current = False
        self.word = self.set_word = ""
        self.not_ours = dict(NOT_OURS)
        for name, content in NOT_OURS.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content)

    def teardown(self):
        self.studio.close()

    def run(self, command, mishap):
        """Whether it went to its end."""
        tally[f"runs of {command.split()[0]}"] += 1
        if mishap is None:
            done = self.studio.run(command)
            is_empty = re.search("nothing was written|no clip is left|^0 clips in", done.err, re.MULTILINE)
            assert done.status == 0 or (done.status == 1 and is_empty), (command, done.err)
            return True
        status = self.studio.stop(command, mishap[0], disk_full=mishap[1])
        assert status in (0, 1, KILLED), (command, status)
        tally["runs that were killed"] += status == KILLED
        tally["runs that filled the disk"] += status == 1 and mishap[1]
        return status == 0

    def text(self):
        self.written.add(text := f"mine {next(self.serial):03}")
        return text

    # The videos.

    def free_path(self, pick):
        taken = {video.path.with_suffix("") for video in self.videos}
        stem = choose([stem for stem in map(Path, STEMS) if stem not in taken], pick)
        return stem and stem.with_suffix(".mp4")

    def touch(self, *videos):
        """Once a video has changed, a text typed into its sidecar may no longer be traced to it."""
        self.results_are_current = self.sidecars_are_current = False
        for video in videos:
            video.sidecar = None

    @initialize()
    def start(self):
        for pick in range(3):
            self.add(pick)
        self.caption(False, 1, "", None)
        self.cut("v", None, 10, 1, "musubi", "", None)

    @rule(pick=picks)
    def add(self, pick):
        used = {video.subject for video in self.videos + self.gone}
        subject = choose([subject for subject in SUBJECTS if subject not in used], pick)
        if subject and (path := self.free_path(pick)):
            self.studio.add(path, subject)
            self.videos.append(Video(subject, path, path.read_bytes()))
            self.touch()

    @rule(pick=picks, to=picks)
    def copy(self, pick, to):
        if (video := choose(self.videos, pick)) and len(self.copied) < 2 and (path := self.free_path(to)):
            (path := path.with_suffix(video.path.suffix)).write_bytes(video.content)
            self.videos.append(Video(video.subject, path, video.content))
            self.copied.add(video.subject)
            self.touch()

    @rule(pick=picks, to=picks)
    def rename(self, pick, to):
        if (video := choose(self.videos, pick)) and (path := self.free_path(to)):
            video.path = video.path.rename(path.with_suffix(video.path.suffix))
            self.touch(video)

    @rule(first=picks, second=picks)
    def swap(self, first, second):
        one, other = choose(self.videos, first), choose(self.videos, second)
        if one is not other and one.path.suffix == other.path.suffix:
            one.path, other.path = other.path, one.path
            for video in one, other:
                video.path.write_bytes(video.content)
            self.touch(one, other)

    @rule(pick=picks, suffix=st.sampled_from([".mp4", ".mov"]))
    def retag(self, pick, suffix):
        video = choose(self.videos, pick)
        path = remux(video.path, video.path.with_suffix(suffix), f"title {next(self.serial) % 3}")
        if path != video.path:
            video.path.unlink()
        video.path, video.content = path, path.read_bytes()
        self.touch(video)

    @precondition(lambda self: len(self.videos) > 1)
    @rule(pick=picks)
    def delete(self, pick):
        self.videos.remove(video := choose(self.videos, pick))
        video.path.unlink()
        self.gone.append(video)
        self.touch(video)

    @precondition(lambda self: self.gone)
    @rule(pick=picks, to=picks)
    def restore(self, pick, to):
        if path := self.free_path(to):
            self.gone.remove(video := choose(self.gone, pick))
            video.path = path.with_suffix(video.path.suffix)
            video.path.write_bytes(video.content)
            self.videos.append(video)
            self.touch(video)

    # The library's results.

    def line_of(self, video):
        """None unless it is plain which line is this video's."""
        found = [line for line in lines(RESULTS) if line.captions and subject_of(line) == video.subject]
        if video.subject in self.copied:
            is_plain = self.results_are_current
            found = [line for line in found if is_plain and line.path == str(video.path.absolute())]
        return found[0] if len(found) == 1 else None

    def twins_of(self, video):
        return [other for other in self.videos + self.gone if other.subject == video.subject]

    @rule(overwrite=st.booleans(), n=st.integers(1, 2), word=st.sampled_from(WORDS), mishap=mishaps)
    def caption(self, overwrite, n, word, mishap):
        if not overwrite and (stored := lines(RESULTS)):
            n, word = len(stored[0].captions), best(stored[0]).partition("subject")[0].strip()
        command = f"caption v -o {RESULTS} -n {n} --prefix={word}" + (" --overwrite" if overwrite else "")
        were_current, self.sidecars_are_current = self.results_are_current, False
        if not self.run(command, mishap):
            # It may have replaced the results just before it was stopped.
            self.word = best(lines(RESULTS)[0]).partition("subject")[0].strip() if lines(RESULTS) else ""
            return
        self.results_are_current, self.word = True, word
        by_path = {line.path: line for line in read_results(RESULTS)}
        assert len(by_path) == len(lines(RESULTS))
        for subject in self.copied if not were_current else ():
            self.settle_copies([video for video in self.videos if video.subject == subject], by_path)

    def settle_copies(self, copies, by_path):
        """Either copy may have either's work, but all of it is still in use while they are all there."""
        if not copies:
            return
        twins = self.twins_of(copies[0])
        possible = set().union({MODEL}, *(twin.work.states for twin in twins))
        shown = {video: by_path[str(video.path.absolute())] for video in copies}
        # The line of a copy that was renamed into a gap, or is gone, may hold some of it.
        in_use = {state_of(line) for line in by_path.values()}
        if len(twins) == len(copies):
            for twin in twins:
                assert twin.work.states & (in_use | {MODEL}), (twin, in_use)
        for twin in twins:
            twin.work.undo = twin.note = None
            if twin in shown:
                assert state_of(shown[twin]) in possible, (twin, possible)
                twin.work.states = {state_of(shown[twin])}
            else:
                twin.work.states = set(possible)

    @rule(pick=picks, drop=st.booleans())
    def correct(self, pick, drop):
        if line := self.line_of(video := choose(self.videos, pick)):
            text = None if drop else self.text()
            video.work.change(text or DROPPED, self.studio.correct(RESULTS, line, text))
            self.sidecars_are_current = False

    @rule(pick=picks)
    def undo(self, pick):
        video = choose([video for video in self.videos if video.work.undo], pick)
        if video and video.subject not in self.copied and (line := self.line_of(video)):
            (number, video.work.states), video.work.undo = video.work.undo, None
            self.studio.undo(RESULTS, line, number)
            self.sidecars_are_current = False

    @precondition(lambda self: self.results_are_current and not Path(f"{RESULTS}.partial.jsonl").exists())
    @rule(pick=picks)
    def add_a_field(self, pick):
        video, rows = choose(self.videos, pick), list(map(json.loads, Path(RESULTS).read_text().splitlines()))
        (row,) = (row for row in rows if row["path"] == str(video.path.absolute()))
        if "note" not in row:
            row["note"] = video.note = self.text()
            Path(RESULTS).write_text("".join(json.dumps(row) + "\n" for row in rows))

    @precondition(lambda self: self.sidecars_are_current)
    @rule(pick=picks)
    def edit_a_sidecar(self, pick):
        video = choose([v for v in self.videos if v.sidecar and v.subject not in self.copied], pick)
        if video:
            video.work.typed = self.text()
            video.sidecar.write_text(video.work.typed)
            self.sidecars_are_current = False

    @rule(form=st.sampled_from(FORMATS[:2]), mishap=mishaps)
    def export(self, form, mishap):
        has_ended = self.run(f"convert {RESULTS} --format {form} --overwrite", mishap)
        for video in self.videos + self.gone:
            is_traced = video.sidecar is not None and video.subject not in self.copied
            for twin in self.twins_of(video) if video.work.typed and not is_traced else ():
                twin.work.states = twin.work.states | {video.work.typed}
            video.work.take_up(surely=has_ended and is_traced)
        self.sidecars_are_current = has_ended and self.results_are_current
        for video in self.videos if self.sidecars_are_current else ():
            sidecar = video.path.with_suffix(".txt")
            video.sidecar, video.work.typed = sidecar if sidecar.exists() else None, None
            if not video.sidecar or video.subject in self.copied:
                continue
            video.work.states = {
                state_of(Corrections(RESULTS).apply(self.line_of(video)))
            } & video.work.states
        if has_ended:
            self.check_sidecars()

    def check_sidecars(self):
        """Even from results that are out of date, no video gets another's caption."""
        for video in self.videos:
            if found := re.search(r"subject (\d)", texts_in("v").get(video.path.stem, "")):
                assert int(found[1]) == video.subject, video

    # The training set.

    def set_lines(self):
        """The line of each clip, by its subject and its times in the footage."""
        # Copies that were cut to different lengths are not all duplicates, and so have no one state.
        mixed = {subject for subject in self.copied if len(self.lengths[subject]) > 1}
        clips = [line for line in lines(MANIFEST) if line.captions and subject_of(line) not in mixed]
        # Another frame rate moves a clip's ends a little.
        return {(subject_of(r), *(round(r.extra["shot"][t]) for t in ("start", "end"))): r for r in clips}

    def pick_clip(self, pick):
        """A clip that has no text waiting in a caption file."""
        found = self.set_lines()
        key = choose([key for key in sorted(found) if not self.clips.setdefault(key, Work()).typed], pick)
        return (self.clips[key], found[key]) if key else (None, None)

    def after_a_run_on_the_set(self, has_ended, word):
        self.set_is_current, self.set_word = has_ended, word
        for work in self.clips.values():
            work.take_up(surely=has_ended)

    @rule(
        videos=st.one_of(st.just("v"), picks),
        fps=st.sampled_from([None, 5]),
        longest=st.sampled_from([10, 10, 1]),
        n=st.integers(1, 2),
        form=st.sampled_from(FORMATS),
        word=st.sampled_from(WORDS),
        mishap=mishaps,
    )
    def cut(self, videos, fps, longest, n, form, word, mishap):
        named = self.videos if videos == "v" else [choose(self.videos, videos)]
        for video in named:
            self.lengths[video.subject].add(longest)
        # Footage that has not changed, and is not named now, must keep its clips.
        sources = {str(video.path.absolute()): video.subject for video in self.videos}
        before = {k[0] for k, r in self.set_lines().items() if sources.get(r.extra["shot"]["source"]) == k[0]}
        command = f"clips {'v' if videos == 'v' else named[0].path} -o set --overwrite --keep blurred -n {n}"
        command += f" --max-length {longest} --format {form} --prefix={word}" + (
            f" --fps {fps}" if fps else ""
        )
        self.after_a_run_on_the_set(self.run(command, mishap), word)
        if self.set_is_current:
            rejected = {key[0] for key, work in self.clips.items() if DROPPED in work.states}
            due = ({video.subject for video in named} | before) - rejected
            assert due <= {subject_of(line) for line in lines(MANIFEST) if line.captions}

    @rule(form=st.sampled_from(FORMATS), word=st.sampled_from(WORDS[1:]), mishap=mishaps)
    def export_the_set(self, form, word, mishap):
        output = " -o set/captions.jsonl" if form == "musubi-jsonl" else ""
        command = f"convert {MANIFEST} --format {form}{output} --prefix={word} --overwrite"
        self.after_a_run_on_the_set(self.run(command, mishap), word)

    @rule(pick=picks, drop=st.booleans())
    def correct_a_clip(self, pick, drop):
        work, line = self.pick_clip(pick)
        if work:
            text = None if drop else self.text()
            work.change(text or DROPPED, self.studio.correct(MANIFEST, line, text))
            self.set_is_current = False

    @rule(pick=picks)
    def undo_in_the_set(self, pick):
        work, line = self.pick_clip(pick)
        if work and work.undo:
            (number, work.states), work.undo = work.undo, None
            self.studio.undo(MANIFEST, line, number)
            self.set_is_current = False

    @precondition(lambda self: self.set_is_current)
    @rule(pick=picks, how=st.sampled_from(["type", "type", "delete", "truncate"]))
    def change_a_clip_by_hand(self, pick, how):
        work, line = self.pick_clip(pick)
        if not work or not (clip := Path("set", Path(line.path).name)).exists():
            return
        if how == "delete":
            clip.unlink()
            work.typed = DROPPED
        elif how == "truncate":
            clip.write_bytes(clip.read_bytes()[:600])
        elif clip.with_suffix(".txt").exists():
            work.typed = self.text()
            clip.with_suffix(".txt").write_text(work.typed)
        else:
            work.typed, listing = self.text(), Path("set/metadata.jsonl")
            rows = list(map(json.loads, listing.read_text().splitlines()))
            rows = [row | {"text": work.typed} if row["file_name"] == clip.name else row for row in rows]
            listing.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.set_is_current = False

    # What holds after every step.

    @invariant()
    def nothing_that_a_person_wrote_is_gone(self):
        tally["steps"] += 1
        files = (
            f
            for f in Path().rglob("*")
            if f.suffix not in (".mp4", ".mov", ".sqlite", ".tmp") and f.is_file()
        )
        stored = b"".join(file.read_bytes() for file in files).decode(errors="replace")
        assert self.written <= set(re.findall(r"mine \d+", stored))

    @invariant()
    def each_video_has_its_own_work(self):
        corrections = Corrections(RESULTS)
        for video in self.videos:
            if self.results_are_current and (line := self.line_of(video) or self.line_at(video)):
                assert (line.path, subject_of(line)) == (str(video.path.absolute()), video.subject)
                assert state_of(reviewed := corrections.apply(line)) in video.work.states, (video, reviewed)
                assert all(caption.text.startswith(self.word) for caption in reviewed.captions)
                assert video.note in (None, line.extra.get("note")), video

    def line_at(self, video):
        (line,) = (line for line in lines(RESULTS) if line.path == str(video.path.absolute()))
        return line

    @invariant()
    def each_clip_has_its_own_work(self):
        corrections = Corrections(MANIFEST)
        for key, line in self.set_lines().items():
            states = self.clips.get(key, Work()).states
            assert state_of(corrections.apply(line)) in states, (key, states)

    @invariant()
    def no_file_that_is_not_ours_has_changed(self):
        theirs = {Path(name): content for name, content in self.not_ours.items()}
        for file, content in (theirs | {video.path: video.content for video in self.videos}).items():
            assert file.read_bytes() == content, file

    @invariant()
    def all_exports_agree(self):
        if self.sidecars_are_current:
            paths = {str(video.path.absolute()) for video in self.videos}
            due = {
                Path(r.path).stem: best(r) for r in read_results(RESULTS) if r.path in paths and r.captions
            }
            # A person's sidecar that could not be traced to its video stays where it is.
            written = {stem: text for stem, text in texts_in("v").items() if stem in due or "subject" in text}
            listed = map(
                json.loads, self.studio.run(f"convert {RESULTS} --format musubi-jsonl").out.splitlines()
            )
            assert written == due == {Path(row["video_path"]).stem: row["caption"] for row in listed}
        if self.set_is_current:
            clips = [line for line in read_results(MANIFEST) if line.captions]
            due = {
                Path(r.path).stem: best(r) for r in clips if r.extra["shot"]["dropped"] not in OUT_OF_REACH
            }
            assert set_as_trained() == due
            assert all(text.startswith(f"{self.set_word} ".lstrip()) for text in due.values())
            assert not any(word in text for text in due.values() for word in {*WORDS} - {"", self.set_word})
