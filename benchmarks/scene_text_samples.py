"""Rendered labels, plates and signs with model-written questions, for scene_text_accuracy.py."""

from PIL import Image, ImageDraw, ImageFilter, ImageFont

# Each sample: its rows, as (font size, cells split by `|`), and its questions with their answers.
SAMPLES = {
    "rating_plate": (
        [
            (54, "NORDWERK"),
            (30, "Model: KX-450B"),
            (30, "S/N: 8841-20937"),
            (30, "230 V  50 Hz  1200 W"),
            (30, "Made in Sweden"),
        ],
        {
            "What is the serial number?": "8841-20937",
            "What's the model number?": "KX-450B",
            "What is the rated voltage?": "230 V",
            "How many watts is this?": "1200 W",
            "What brand is this?": "NORDWERK",
            "What is the batch number?": "unknown",
            "What is the expiry date?": "unknown",
        },
    ),
    "two_column_plate": (
        [
            (44, "Haldor Pumps"),
            (28, "Type|HP 32-120"),
            (28, "Part No.|97993201"),
            (28, "Serial No.|A10044871"),
            (28, "Weight|14.5 kg"),
        ],
        {
            "Read the serial number": "A10044871",
            "What is the part number of this pump?": "97993201",
            "Which model is this?": "HP 32-120",
            "What weight is printed on the plate?": "14.5 kg",
            "What is the phone number?": "unknown",
        },
    ),
    "keys_above_values": (
        [(24, "SERIAL NUMBER"), (36, "C02XK1ZZJG5H"), (24, "IMEI"), (36, "356938035643809")],
        {
            "serial number?": "C02XK1ZZJG5H",
            "What is the IMEI?": "356938035643809",
            "What is the model number?": "unknown",
        },
    ),
    "blank_serial": (
        [(30, "Serial No:"), (30, "Model: TR-880"), (30, "Tel 0161 496 0732")],
        {"What is the serial number?": "unknown", "What number should I call?": "0161 496 0732"},
    ),
    "food_label": (
        [
            (52, "Plum Chutney"),
            (28, "Packed 02.11.26"),
            (28, "Best before 12.03.27"),
            (28, "Lot L4471"),
            (28, "Net wt 340 g"),
            (28, "www.larkfield.co.uk"),
        ],
        {
            "When does it expire?": "12.03.27",
            "What is the best before date?": "12.03.27",
            "What is the lot number?": "L4471",
            "What is the net weight?": "340 g",
            "What website is on the label?": "www.larkfield.co.uk",
            "What is the name of this product?": "Plum Chutney",
            "What is the serial number?": "unknown",
        },
    ),
    "price_tag": (
        [(40, "Oak Stool"), (90, "$24.99"), (22, "Item 552019")],
        {
            "What price is on the tag?": "$24.99",
            "How much does it cost?": "$24.99",
            "What is the item number?": "552019",
            "What is the serial number?": "unknown",
        },
    ),
    "receipt": (
        [
            (40, "Corner Deli"),
            (28, "14/06/2026 12:41"),
            (28, "Iced Tea|3.10"),
            (28, "Soup|5.40"),
            (28, "Subtotal|8.50"),
            (28, "Tax|0.68"),
            (28, "Total|9.18"),
        ],
        {
            "What is the total on the receipt?": "9.18",
            "How much is the soup?": "5.40",
            "What date is on the receipt?": "14/06/2026",
            "What is the name of the shop?": "Corner Deli",
        },
    ),
    "warning_sign": (
        [(70, "DANGER"), (44, "Deep water"), (44, "No swimming")],
        {
            "What does the sign say?": "DANGER Deep water No swimming",
            "What is the biggest word?": "DANGER",
            "What is the last word on the sign?": "swimming",
            "What is written below danger?": "Deep water No swimming",
            "What word comes after deep?": "water",
        },
    ),
    "shop_door": (
        [(60, "Marlow Books"), (30, "Since 1974"), (30, "Open 9am - 6pm"), (30, "20% off maps")],
        {
            "What is the store called?": "Marlow Books",
            "What year was the shop founded?": "1974",
            "What is the discount?": "20%",
            "What are the opening hours?": "9am - 6pm",
        },
    ),
    "no_text": (
        [],
        {"What does the label say?": "unknown", "What is the serial number?": "unknown"},
    ),
}


def render_label(rows, angle=0):
    """Return `rows` on a light panel over a gray background, rotated by `angle` degrees."""
    image = Image.new("RGB", (900, 700), (110, 115, 120))
    draw, y = ImageDraw.Draw(image), 130
    draw.rounded_rectangle((120, 90, 780, 610), 16, (235, 232, 220))
    for font_size, text in rows:
        for column, cell in enumerate(text.split("|")):
            draw.text((170 + 280 * column, y), cell, "black", ImageFont.load_default(font_size))
        y += round(font_size * 1.6)
    rotated = image.rotate(angle, Image.Resampling.BICUBIC, fillcolor=(110, 115, 120))
    return rotated.filter(ImageFilter.GaussianBlur(0.8))


def write_samples(output_directory):
    """Return a row for each question: the image's path, the question and its answers."""
    rows = []
    for index, (name, (label_rows, answers)) in enumerate(SAMPLES.items()):
        path = output_directory / f"{name}.jpg"
        render_label(label_rows, angle=(3, -2, 0)[index % 3]).save(path, quality=80)
        rows += [(path, question, [answer]) for question, answer in answers.items()]
    return rows
