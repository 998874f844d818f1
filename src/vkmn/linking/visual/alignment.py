"""A query view warped onto a reference view by their keypoint matches."""

from typing import NamedTuple

import cv2
import numpy as np

from vkmn.linking.visual.view import THUMBNAIL_SIDE
from vkmn.runtime.backend import Array

_MIN_MATCH_COUNT, _MIN_INLIER_COUNT, _MIN_HOMOGRAPHY_MATCH_COUNT = 6, 5, 20
_REPROJECTION_THRESHOLD = 1.5  # thumbnail pixels
_MIN_HULL_PIXEL_COUNT = 20
_CENTER_HALF_WIDTH, _CENTER_HALF_HEIGHT = 0.13, 0.36


class Alignment(NamedTuple):
    """A comparison over the inliers' convex hull and the center of the reference.

    The center is included since a product variant has the same logo, but other artwork below it.
    """

    transform: Array  # (3, 3) from the reference to the query, in fractions of their sides
    hull_area: float  # as a fraction of the reference
    correlation: float  # the mean local correlation of luminance
    color_difference: float  # the mean, after white balance


def _estimate_transform(source: Array, target: Array) -> tuple[Array, Array] | None:
    """Return the (3, 3) transform between points (M, 2) in thumbnail pixels, and its inliers.

    The inliers are points of `source`.
    """
    if len(source) < _MIN_MATCH_COUNT:
        return None
    threshold, matrix = _REPROJECTION_THRESHOLD, None
    if len(source) >= _MIN_HOMOGRAPHY_MATCH_COUNT:
        matrix, mask = cv2.findHomography(source, target, cv2.USAC_DEFAULT, threshold, maxIters=500)
    else:
        affine, mask = cv2.estimateAffine2D(source, target, ransacReprojThreshold=threshold)
        matrix = None if affine is None else np.vstack([affine, [0, 0, 1]])
    if matrix is None or mask.sum() < _MIN_INLIER_COUNT:
        return None
    return matrix, source[mask.ravel() > 0]


def align_thumbnails(
    reference: Array, query: Array, reference_points: Array, query_points: Array
) -> Alignment | None:
    """Return the alignment of two thumbnails, or None if the matches fit no planar transform.

    `reference_points` and `query_points` (M, 2) are matches, in fractions of the image's sides.
    """
    side = THUMBNAIL_SIDE
    if not (estimate := _estimate_transform(reference_points * side, query_points * side)):
        return None
    matrix, inliers = estimate
    with_alpha = np.dstack([query, np.ones((side, side), np.float32)])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    warped = cv2.warpPerspective(with_alpha, matrix, (side, side), flags=flags)
    is_visible, warped = warped[..., 3] > 0.99, warped[..., :3]
    hull_mask = np.zeros((side, side), np.uint8)
    cv2.fillConvexPoly(hull_mask, cv2.convexHull(inliers.astype(np.int32)), 1)
    in_hull = (hull_mask > 0) & is_visible
    if in_hull.sum() < _MIN_HULL_PIXEL_COUNT:
        return None
    offsets = np.abs(np.arange(side) / side - 0.5)
    in_center = (offsets < _CENTER_HALF_WIDTH) & (offsets < _CENTER_HALF_HEIGHT)[:, None]
    is_compared = (in_center & is_visible) | in_hull
    differences = _compute_log_chroma(warped) - _compute_log_chroma(reference)
    differences -= np.median(differences[in_hull], axis=0)
    return Alignment(
        np.diag([1 / side, 1 / side, 1]) @ matrix @ np.diag([side, side, 1]),
        float(in_hull.mean()),
        float(_compute_local_correlation(warped, reference)[is_compared].mean()),
        float(np.linalg.norm(differences, axis=2)[is_compared].mean()),
    )


def blur_image(pixels: Array, sigma: float) -> Array:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma))


def _compute_log_chroma(pixels: Array) -> Array:
    log_pixels = np.log(blur_image(pixels, 1.5) + 0.08)
    return np.asarray(log_pixels - log_pixels.mean(axis=2, keepdims=True))


def _compute_local_correlation(first: Array, second: Array) -> Array:
    """Return SSIM's contrast and structure term (H, W) of two RGB images."""
    first, second = (blur_image(image.mean(axis=2), 0.8) for image in (first, second))
    first, second = first - blur_image(first, 3), second - blur_image(second, 3)
    covariance, variance = blur_image(first * second, 3), blur_image(first**2 + second**2, 3)
    return np.asarray((2 * covariance + 1e-3) / (variance + 1e-3))
