"""An HTTP client and test data shared by the server tests."""

import io

import model_fixtures
import numpy as np
import openpyxl
import requests
import torch
import zxingcpp
from PIL import Image

MUG_FACT = {"subject": "Mug", "relation": "maker", "object": "Amber Pottery"}


def create_png(seed=0):
    model_fixtures.create_image(seed).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def render_barcode_png(gtin):
    barcode = zxingcpp.create_barcode(gtin, zxingcpp.BarcodeFormat.EAN13)
    Image.fromarray(np.asarray(barcode.to_image(scale=4))).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def create_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def bias_toward_fact_slots(model):
    """Make the untrained network attend only to slots whose value is a fact's object."""
    slot_scorer = model.model.network.slot_scorer
    with torch.no_grad():
        slot_scorer.no_fact_head[-1].bias[:] = -20
        slot_scorer.slot_head[-1].bias[:] = torch.tensor([20.0, -20, -20, -20, -20, -20])
    return model


def get_error(response):
    return response.status_code, response.json()["error"]["message"]


class ApiClient(requests.Session):
    def __init__(self, base_url, token=""):
        super().__init__()
        self.base_url, self.trust_env = base_url.rstrip("/"), False  # ignore proxy settings
        self.port = int(self.base_url.rpartition(":")[2])
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, path, **options):
        return super().request(method, self.base_url + path, **{"timeout": 60} | options)

    def get_json(self, path, **query):
        response = self.get(path, params=query)
        assert response.ok, response.text
        return response.json()

    def ask(self, question="Who made this?", image=None, path="/ask", **fields):
        files = {"image": ("photo", create_png() if image is None else image)}
        return self.post(path, data={"question": question, **fields}, files=files)

    def add_reference_images(self, id, *seeds):
        files = [("photos", ("photo", create_png(seed))) for seed in seeds]
        return self.post("/thing/photos", data={"id": id}, files=files)

    def upload_file(self, content, name="shop.csv", path="/import", **fields):
        return self.post(path, data=fields, files={"file": (name, content)})

    def undo_edit(self, edit_response):
        assert edit_response.ok, edit_response.text
        response = self.post(f"/undo/{edit_response.json()['undo']}")
        assert response.status_code == 204, response.text

    def get_triples(self, **query):
        return [
            tuple(map(fact.get, MUG_FACT)) for fact in self.get_json("/facts", **query)["items"]
        ]
