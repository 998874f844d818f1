"""Geometric verification: RootSIFT matches that are consistent with their neighbors.

Each match implies a similarity transform, from its keypoints' sizes and angles. It is kept if that
transform also maps enough nearby matches, as in AdaLAM (Cavalli et al. 2020). Unlike a homography,
this holds on curved and three-dimensional objects.
"""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from vkmn.runtime.backend import Array

_MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT = 448 * 384, 640 * 480
_MAX_ASPECT_RATIO = 16
_MAX_KEYPOINT_COUNT, _MAX_MATCH_COUNT = 1500, 400
_CONTRAST_THRESHOLD = 0.02  # half of OpenCV's default, for low light and glare
_MAX_DISTANCE_RATIO = 0.95  # Lowe's test, loose since the neighbors reject the outliers
_NEIGHBORHOOD_RADIUS = 0.25  # of the square root of the image's area
_POSITION_TOLERANCE, _TRANSFORM_TOLERANCE = 0.35, 0.45  # relative
_MIN_SUPPORT = 4


class Keypoints(NamedTuple):
    frames: Array  # (N, 4) float32: x, y and size in pixels, and angle in degrees
    descriptors: Array  # (N, 128) uint8
    image_size: Array  # (2,) width and height in those pixels

    @property
    def positions(self) -> Array:
        """(N, 2), in fractions of the image's sides."""
        return np.asarray(self.frames[:, :2] / self.image_size)


def detect_keypoints(image: Image.Image) -> Keypoints:
    pixel_count = image.width * image.height
    scale = (np.clip(pixel_count, _MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT) / pixel_count) ** 0.5
    width, height = (max(round(side * scale), 1) for side in image.size)
    frames, descriptors = [], None
    if max(image.size) <= _MAX_ASPECT_RATIO * min(image.size):
        pixels = np.array(image.convert("L").resize((width, height), Image.Resampling.BICUBIC))
        detector = cv2.SIFT.create(_MAX_KEYPOINT_COUNT, contrastThreshold=_CONTRAST_THRESHOLD)
        points, descriptors = detector.detectAndCompute(pixels, None)
        frames = [(*point.pt, point.size, point.angle) for point in points]
    return Keypoints(
        np.array(frames, np.float32).reshape(-1, 4),
        np.array(descriptors if frames else [], np.uint8).reshape(-1, 128),
        np.array([width, height], np.float32),
    )


def match_keypoints(reference: Keypoints, query: Keypoints) -> tuple[Array, Array]:
    """Return the positions (M, 2) of the verified matches in `reference` and in `query`."""
    reference_indices, query_indices = _match_descriptors(reference, query)
    source, target = reference.frames[reference_indices], query.frames[query_indices]
    rotations = np.exp(1j * np.radians(target[:, 3] - source[:, 3]))
    transforms = (target[:, 2] / source[:, 2] * rotations)[:, None]
    source_points, target_points = (frames[:, 0] + 1j * frames[:, 1] for frames in (source, target))
    source_offsets = source_points - source_points[:, None]
    expected_offsets = transforms * source_offsets
    errors = np.abs(expected_offsets - (target_points - target_points[:, None]))
    distances, radius = np.abs(source_offsets), np.sqrt(reference.image_size.prod())
    supports = (
        (errors < _POSITION_TOLERANCE * np.abs(expected_offsets) + 2)
        & (distances > 4)
        & (distances < _NEIGHBORHOOD_RADIUS * radius)
        & (np.abs(transforms.T - transforms) < _TRANSFORM_TOLERANCE * np.abs(transforms))
    )
    is_verified = (supports & supports.T).sum(axis=1) >= _MIN_SUPPORT
    return (
        reference.positions[reference_indices[is_verified]],
        query.positions[query_indices[is_verified]],
    )


def _match_descriptors(reference: Keypoints, query: Keypoints) -> tuple[Array, Array]:
    """Return the indices of the most distinctive mutual nearest neighbors."""
    if min(len(reference.frames), len(query.frames)) < 2:
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    similarity = _convert_to_root_sift(reference) @ _convert_to_root_sift(query).T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
    max_similarity = similarity[rows, nearest]
    is_mutual = max_similarity >= similarity.max(axis=0)[nearest]
    similarity[rows, nearest] = -1
    ratios = np.sqrt(
        np.maximum(1 - max_similarity, 0) / np.maximum(1 - similarity.max(axis=1), 1e-6)
    )
    rows = rows[is_mutual & (ratios < _MAX_DISTANCE_RATIO)]
    rows = rows[np.argsort(ratios[rows], kind="stable")[:_MAX_MATCH_COUNT]]
    # SIFT gives one point several orientations, which would support each other.
    rows = rows[np.unique(reference.frames[rows, :2].round(), axis=0, return_index=True)[1]]
    return rows, nearest[rows]


def _convert_to_root_sift(keypoints: Keypoints) -> Array:
    descriptors = keypoints.descriptors.astype(np.float32)
    return np.asarray(np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True), 1)))
