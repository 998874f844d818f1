"""Completing the variant rows of Shopify and WooCommerce product exports.

Both leave a variant's cell empty where its product's cell applies. The functions here keep a
table's columns, so renames and skips apply afterwards as usual.
"""

import re
from collections import defaultdict
from dataclasses import replace

from vkmn.inputs.tables import Row, Table, normalize_column_name
from vkmn.knowledge.reference_images import is_url

# These patterns match the output of `normalize_column_name`.
_OPTION_NAME_PATTERN = re.compile(r"((?:option|attribute)\d+)name")
_SHOPIFY_VARIANT_PATTERN = re.compile(
    r"(variant|price|compareatprice|unitprice|international|inventory|weight|costperitem).*"
    r"|option\d+value|sku|barcode|chargetax|taxcode|continuesellingwhenoutofstock"
    r"|requiresshipping|fulfillmentservice|.*(mpn|variantmetafields.*)"
)
_SHOPIFY_VARIANT_KEY_PATTERN = re.compile(r"option\d+value|(variant)?(sku|price)")
_SHOPIFY_CODE_PATTERN = re.compile("(variant)?(sku|barcodes?)")
_WOOCOMMERCE_INHERITED_PATTERN = re.compile(
    "(short)?description|categories|tags|brands|images|shippingclass|taxstatus|purchasenote"
    "|(weight|length|width|height)[a-z]{0,3}"
)
_ESCAPED_NEWLINE_PATTERN = re.compile(r"\\?\\n")


def find_option_columns(table: Table) -> dict[int, int]:
    """Return {value column: name column} for pairs such as `Option1 Name`, `Option1 Value`."""
    keys = list(map(normalize_column_name, table.columns))
    indices = {key: i for i, key in enumerate(keys)}
    return {
        indices[value_key]: name_column
        for name_column, key in enumerate(keys)
        if (match := _OPTION_NAME_PATTERN.fullmatch(key))
        for value_key in (f"{match[1]}value", f"{match[1]}values")
        if value_key in indices
    }


def complete_shopify_variants(table: Table) -> Table | None:
    """Return a Shopify export with one complete row per variant, or None for another table."""
    handle_column = table.find_column("Handle", "URL handle")
    title_column = table.find_column("Title")
    if (
        handle_column is None
        or title_column is None
        or table.find_column("Option1 Value", "Variant SKU", "Variant Price") is None
    ):
        return None
    image_column = table.find_column("Image Src", "Product image URL")
    key_columns = _match_columns(table, _SHOPIFY_VARIANT_KEY_PATTERN)
    rows_by_handle: dict[str | int, list[Row]] = defaultdict(list)
    for row in table.rows:
        rows_by_handle[row.cells[handle_column] or row.number].append(row)
    variants: list[tuple[Row, list[str]]] = []  # each with its product's cells
    for rows in rows_by_handle.values():
        product_row = next((row for row in rows if row.cells[title_column]), rows[0])
        product_cells = list(product_row.cells)
        if image_column is not None:
            product_cells[image_column] = _join_images([row.cells[image_column] for row in rows])
        variants += [
            (row, product_cells)
            for row in rows
            if row is product_row
            or image_column is None
            or not row.cells[image_column]
            or any(row.cells[i] for i in key_columns)
        ]
    # An image shares a row with a variant only to save space: it belongs to the whole product.
    gallery_columns = {
        image_column,
        table.find_column("Image Position"),
        table.find_column("Image Alt Text"),
    }
    option_columns = find_option_columns(table)
    # An unknown column is per variant if any variant has a value of its own in it.
    variant_columns = {
        *_match_columns(table, _SHOPIFY_VARIANT_PATTERN),
        *(
            i
            for row, product_cells in variants
            for i, cell in enumerate(row.cells)
            if cell and cell != product_cells[i]
        ),
    } - {title_column, *option_columns.values()}
    code_columns = _match_columns(table, _SHOPIFY_CODE_PATTERN)
    completed_rows = []
    for row, product_cells in sorted(variants, key=lambda variant: variant[0].number):
        cells = [
            product_cells[i] if i in gallery_columns or not (cell or i in variant_columns) else cell
            for i, cell in enumerate(row.cells)
        ]
        for i in code_columns:  # an apostrophe stops a spreadsheet from reading it as a number
            cells[i] = cells[i].removeprefix("'")
        for value_column, name_column in option_columns.items():
            if cells[value_column] == "Default Title":
                cells[value_column] = cells[name_column] = ""
        completed_rows.append(Row(row.number, cells))
    description = f"{table.format_description}, a Shopify export"
    if image_row_count := len(table.rows) - len(completed_rows):
        description += f" (rows with only an image: {image_row_count:,})"
    return replace(table, rows=completed_rows, format_description=description)


def complete_woocommerce_variations(table: Table) -> Table | None:
    """Return a WooCommerce export with its variations completed, or None for another table."""
    type_column, parent_column = table.find_column("Type"), table.find_column("Parent")
    if type_column is None or parent_column is None or table.find_column("Regular price") is None:
        return None
    cells_by_reference = {
        prefix + row.cells[column]: row.cells
        for prefix, column in (("id:", table.find_column("ID")), ("", table.find_column("SKU")))
        if column is not None
        for row in table.rows
        if row.cells[column]
    }
    inherited_columns = _match_columns(table, _WOOCOMMERCE_INHERITED_PATTERN)
    delegating_columns = _match_columns(table, re.compile("taxclass|stock"))
    description_columns = _match_columns(table, re.compile("(short)?description"))
    attribute_columns = find_option_columns(table)
    completed_rows = []
    for row in table.rows:
        cells = list(row.cells)
        parent_cells = cells_by_reference.get(cells[parent_column])
        if parent_cells and "variation" in cells[type_column].lower():
            for i in inherited_columns:
                cells[i] = cells[i] or parent_cells[i]
            for i in delegating_columns:
                cells[i] = parent_cells[i] if cells[i] == "parent" else cells[i]
            _inherit_attributes(cells, parent_cells, attribute_columns)
        for i in description_columns:  # a newline is exported as `\n`, and `\n` as `\\n`
            cells[i] = _ESCAPED_NEWLINE_PATTERN.sub(
                lambda match: match[0][1:] if len(match[0]) == 3 else "\n", cells[i]
            ).strip()
        completed_rows.append(Row(row.number, cells))
    description = f"{table.format_description}, a WooCommerce export"
    return replace(table, rows=completed_rows, format_description=description)


def _inherit_attributes(
    cells: list[str], parent_cells: list[str], attribute_columns: dict[int, int]
) -> None:
    """Fill in `cells` by attribute name, since a parent may number its attributes differently."""
    parent_values = {
        parent_cells[name_column]: parent_cells[value_column]
        for value_column, name_column in attribute_columns.items()
        if parent_cells[name_column]
    }
    for value_column, name_column in attribute_columns.items():
        parent_value = parent_values.pop(cells[name_column], "")
        cells[value_column] = cells[value_column] or parent_value  # empty means any of them
    empty_pairs = [pair for pair in attribute_columns.items() if not any(cells[i] for i in pair)]
    for (value_column, name_column), item in zip(empty_pairs, parent_values.items(), strict=False):
        cells[name_column], cells[value_column] = item


def _join_images(cells: list[str]) -> str:
    """Return all filenames in `cells`, one per line, or else the first URL."""
    images = list(dict.fromkeys(filter(None, cells)))
    return "\n".join([image for image in images if not is_url(image)] or images[:1])


def _match_columns(table: Table, pattern: re.Pattern[str]) -> list[int]:
    return [
        i
        for i, heading in enumerate(table.columns)
        if pattern.fullmatch(normalize_column_name(heading))
    ]
