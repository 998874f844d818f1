"""Locates the thing of a reference view in a query view."""

import cv2
import numpy as np

from vkmn.inputs.boxes import Box
from vkmn.linking.visual.view_pair import ViewPair, compute_center_weights, get_patch_centers

_MIN_MATCH_COUNT = 8
_REFERENCE_SIGMA, _MIN_MATCH_WEIGHT, _MIN_PATCH_WEIGHT = 0.2, 0.15, 0.4
_REPROJECTION_THRESHOLD = 0.03  # of the sides
_KEYPOINT_BOX_SCALE = 1.3  # keypoints lie inside an object's outline
_CROP_SCALE, _MIN_CROP_ASPECT_RATIO = 1.3, 0.7


def locate_by_keypoints(pair: ViewPair) -> Box | None:
    """Return the box around the inlier matches in the query, or None if they are too few.

    Matches near the edge of the reference are excluded, since they are often background.
    """
    is_central = compute_center_weights(pair.matches[0], _REFERENCE_SIGMA) > _MIN_MATCH_WEIGHT
    source, target = (points[is_central] for points in pair.matches)
    if len(source) < _MIN_MATCH_COUNT:
        return None
    affine, mask = cv2.estimateAffine2D(
        source, target, ransacReprojThreshold=_REPROJECTION_THRESHOLD
    )
    if affine is None or mask.sum() < _MIN_MATCH_COUNT:
        return None
    return Box.enclose(target[mask.ravel() > 0]).scale(_KEYPOINT_BOX_SCALE)


def locate_by_patches(pair: ViewPair) -> Box:
    """Return the box of the top connected component of patches that match the reference."""
    similarities = pair.patch_similarities
    centers = get_patch_centers(len(similarities))
    side = round(len(centers) ** 0.5)
    weights = compute_center_weights(centers, _REFERENCE_SIGMA)
    heatmap = similarities[weights >= _MIN_PATCH_WEIGHT * weights.max()].max(axis=0)
    is_foreground = heatmap >= (heatmap.max() + np.quantile(heatmap, 0.25)) / 2
    _, labels = cv2.connectedComponents(
        is_foreground.reshape(side, side).astype(np.uint8), connectivity=4
    )
    points = centers[
        labels.ravel() == np.bincount(labels.ravel(), is_foreground * np.exp(heatmap)).argmax()
    ]
    return Box.enclose(np.vstack([points - 0.5 / side, points + 0.5 / side]))


def locate_thing(pair: ViewPair) -> Box:
    return locate_by_keypoints(pair) or locate_by_patches(pair)


def expand_to_crop(box: Box, image_size: tuple[int, int]) -> Box:
    """Return `box` padded and nearer to a square, to match the framing of a reference image."""
    sides = np.array([box.width, box.height]) * image_size
    half_sides = _CROP_SCALE * np.maximum(sides, _MIN_CROP_ASPECT_RATIO * sides.max()) / 2
    return Box.enclose(box.center + np.outer([-1, 1], half_sides / image_size))


def compute_prominence(box: Box) -> float:
    return box.area * float(compute_center_weights(np.array([box.center]), 0.25)[0])
