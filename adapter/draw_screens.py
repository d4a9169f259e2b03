"""Draws title cards, slides, charts, terminals, code editors and spreadsheets, which no open source here has.

    python adapter/draw_screens.py SOURCES

The pictures go to SOURCES/screens, and are the same on every run.
"""

import inspect
import random
import sys
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

TITLES = [
    "Summer Trip", "The End", "Chapter One", "Thanks for Watching", "Coming Soon", "Our Wedding", "Day 3",
    "Easy Pasta", "Subscribe", "Game Over", "Welcome", "Part Two", "Happy Birthday", "Road to Rome",
    "Morning Yoga", "Quarterly Review", "Breaking News", "How Bees Work", "Lesson 4", "Top Ten Goals",
]  # fmt: skip
POINTS = ["Plan the week", "Keep it simple", "Costs and risks", "What comes next", "Ask questions", "Results"]
COMMANDS = ["ls -l", "git status", "make test", "cat notes.txt", "df -h", "python app.py", "cd projects"]
PALETTES = [
    ("black", "white"), ("white", "black"), ("navy", "yellow"), ("darkred", "white"), ("gold", "black"),
    ("darkgreen", "white"), ("purple", "white"), ("white", "red"), ("skyblue", "navy"), ("black", "orange"),
]  # fmt: skip
COLOURS = ["red", "blue", "green", "orange", "purple", "grey"]
EACH = 16


def title_card(figure: Figure, dice: random.Random) -> None:
    paper, ink = dice.choice(PALETTES)
    figure.set_facecolor(paper)
    family = dice.choice(["sans-serif", "serif"])
    title = dice.choice([str, str.upper])(dice.choice(TITLES))
    figure.text(0.5, 0.5, title, color=ink, size=dice.randint(24, 34), ha="center", family=family)


def credits(figure: Figure, dice: random.Random) -> None:
    figure.set_facecolor("black")
    jobs = dice.sample(["Director", "Camera", "Music", "Editing", "Sound", "Lights", "Story", "Costumes"], 6)
    lines = [f"{job}   Team {dice.choice('ABCDEF')}" for job in jobs]
    figure.text(0.5, 0.5, "\n".join(lines), color="white", size=14, ha="center", va="center", linespacing=2)


def slide(figure: Figure, dice: random.Random) -> None:
    paper, ink = dice.choice(PALETTES)
    figure.set_facecolor(paper)
    figure.text(0.08, 0.82, dice.choice(TITLES), color=ink, size=26, weight="bold")
    points = "\n".join(f"• {point}" for point in dice.sample(POINTS, dice.randint(2, 5)))
    figure.text(0.1, 0.7, points, color=ink, size=15, va="top", linespacing=1.8)


def chart(figure: Figure, dice: random.Random) -> None:
    axes = figure.subplots()
    values = [dice.uniform(1, 9) for _ in range(dice.randint(3, 8))]
    if dice.random() < 0.5:
        values.sort(reverse=dice.random() < 0.3)
    places = range(len(values))
    colour = dice.choice(COLOURS)
    match dice.choice(["bars", "line", "pie", "dots"]):
        case "bars":
            axes.bar(places, values, color=colour)
        case "line":
            axes.plot(values, color=colour, linewidth=3)
            axes.grid(dice.random() < 0.5)
        case "pie":
            axes.pie(values)
        case _:
            axes.scatter(*([dice.gauss(0, 1) for _ in range(60)] for _ in "xy"), color=colour)
    axes.set_title(dice.choice(["Sales", "Rainfall", "Visitors", "Speed", ""]), size=18)


def terminal(figure: Figure, dice: random.Random) -> None:
    figure.set_facecolor(dice.choice(["black", "#300a24", "#002b36"]))
    lines = []
    for command in dice.sample(COMMANDS, 4):
        lines.append(f"user@home:~$ {command}")
        lines += [
            f"-rw-r--r-- 1 user {dice.randint(10, 9999)} file{n}.txt" for n in range(dice.randint(0, 4))
        ]
    ink = dice.choice(["white", "lime"])
    figure.text(
        0.02, 0.97, "\n".join(lines), color=ink, size=9, va="top", family="monospace", parse_math=False
    )


def code_editor(figure: Figure, dice: random.Random) -> None:
    paper, panel = dice.choice([("#1e1e1e", "#333333"), ("white", "#dddddd")])
    figure.set_facecolor(paper)
    sidebar = figure.add_axes((0, 0, 0.2, 1), facecolor=panel, xticks=[], yticks=[])
    sidebar.text(0.1, 0.95, "\n".join(f"part{n}.py" for n in range(9)), color="grey", size=8, va="top")
    source = inspect.getsource(dice.choice([textwrap.TextWrapper, random.Random])).splitlines()
    first = dice.randrange(len(source) - 24)
    for row, line in enumerate(source[first : first + 24]):
        ink = dice.choice(["steelblue", "peru", "seagreen", "grey"])
        figure.text(0.22, 0.95 - row * 0.04, line, color=ink, size=7, family="monospace", parse_math=False)


def spreadsheet(figure: Figure, dice: random.Random) -> None:
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    columns = "ABCDEFGH"[: dice.randint(4, 8)]
    cells = [[str(dice.randint(1, 999)) for _ in columns] for _ in range(dice.randint(9, 16))]
    header = [dice.choice(["lightgreen", "lightblue", "lightgrey"])] * len(columns)
    axes.table(cells, colLabels=list(columns), colColours=header, bbox=(0, 0, 1, 1))


def main(sources: Path) -> None:
    folder = sources / "screens"
    folder.mkdir(parents=True, exist_ok=True)
    kinds = [title_card, title_card, slide, chart, chart, terminal, code_editor] * EACH
    kinds += [credits, spreadsheet] * (EACH // 2)
    for number, draw in enumerate(kinds):
        figure = Figure(figsize=(6.4, 3.6), dpi=100)
        draw(figure, random.Random(number))
        figure.savefig(folder / f"{number:03d}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
