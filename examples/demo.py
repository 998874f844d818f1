"""Answers from the image, from a starter fact, from an added fact, and from a shop's CSV file."""

from pathlib import Path

from typer import echo

import vkmn
from vkmn.bundled import DEMO_PHOTO
from vkmn.cli.output.answer_text import format_answer

SHOP_SHEET = Path(__file__).with_name("shop.csv")

echo(f"Photo: {DEMO_PHOTO}")
echo("The first run downloads 3.4 GB of models, and converts them for this CPU.\n")
model = vkmn.load()


def print_answer(question: str, photo: Path | None = DEMO_PHOTO) -> None:
    echo(question if photo else f"{question}  (no photo)")
    echo(format_answer(model.ask(photo, question)) + "\n")


print_answer("What is lying on the saucer?")
print_answer("What is this drink made from?")

print_answer("Who made this cup?")
echo('>>> model.knowledge.add("cup", "maker", "Amber Pottery")\n')
model.knowledge.add("cup", "maker", "Amber Pottery")
print_answer("Who made this cup?")

model.knowledge.remove("cup", "maker")  # the shop's answers must come from its sheet alone
echo(f"A small shop, in {SHOP_SHEET}:\n{SHOP_SHEET.read_text(encoding='utf-8')}")
echo(
    '>>> model.knowledge.add_files([SHOP_SHEET])\n>>> model.knowledge.teach("C-101", DEMO_PHOTO)\n'
)
model.knowledge.add_files([SHOP_SHEET])
model.knowledge.teach("C-101", DEMO_PHOTO)
print_answer("Is this dishwasher safe?")
print_answer("Does it cost less than 20?")
print_answer("Is the Willow teapot in stock?", photo=None)
print_answer("How long is its warranty?")  # no column answers this
