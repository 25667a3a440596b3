"""Lays one picture over another with OpenCV, and measures how well they then agree."""

import cv2
import numpy as np

from study.data.audit.detail import agreement, correlation, detail_of, field_of, sketch_of
from study.data.images.signatures import PICTURE_SIDE, aspect_of, picture_of

_SIZE = PICTURE_SIDE, PICTURE_SIDE
_LAST = PICTURE_SIDE - 1
_MIRROR = np.array([[-1.0, 0, _LAST], [0, 1, 0], [0, 0, 1]])
_QUARTER = np.array([[0.0, -1, _LAST], [1, 0, 0], [0, 0, 1]])
_TURNS = [mirror @ np.linalg.matrix_power(_QUARTER, n) for mirror in (np.eye(3), _MIRROR) for n in range(4)]

_LEAST_MATCHES = 4
_MOST_ZOOM = 2.2
_LEAST_OVERLAP = 0.35
# Registration is the costly step, and does not rescue a pair whose correlation or agreement starts below these.
_PROMISING, _HOPELESS = 0.6, 0.4
# A pair that agrees better than this is joined in any dataset, so nothing more need be tried.
CERTAIN = 0.97
_STEPS = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 3e-3


def likeness(signatures: list[np.ndarray], keypoints: np.ndarray) -> tuple[float, float]:
    """Two pictures' `agreement` once registered, or 0 if no warp is promising; and their correlation as they lie."""
    one, other = map(picture_of, signatures)
    ours, theirs = sketch_of(one), sketch_of(other)
    matched = _matched_warp(keypoints[0], keypoints[1], [aspect_of(signature) for signature in signatures])
    found = 0.0 if matched is None else _registered(one, other, matched)
    # Small or smooth pictures have too few keypoints to go by.
    fits = [abs(np.vdot(ours, np.rot90(side, n))) for side in (theirs, theirs[:, ::-1]) for n in range(4)]
    if max(fits) > max(_PROMISING, found):
        found = max(found, _registered(one, other, _TURNS[np.argmax(fits)]))
    return found, float(np.vdot(ours, theirs))


def _registered(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> float:
    """`warp` takes a place in `one` to that in `other`, roughly. It is refined by maximising their correlation."""
    ours, theirs, shared = _overlay(one, other, warp)
    before = correlation(ours, theirs)
    if abs(before) < _PROMISING:
        return 0.0
    if before < 0:
        other, theirs = 255 - other, -theirs
    found = agreement(ours, theirs, shared)
    if not _HOPELESS < found < CERTAIN:
        return found
    start = np.eye(2, 3, dtype=np.float32)
    try:
        _, step = cv2.findTransformECC(ours, theirs, start, cv2.MOTION_AFFINE, _STEPS, np.ones_like(ours, np.uint8), 1)
    except cv2.error:  # OpenCV's way to say that the registration diverged.
        return found
    return max(found, agreement(*_overlay(one, other, warp @ np.vstack([step, [0, 0, 1]]))))


def _overlay(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detail of each in the field that they share, and that field. It is empty if they hardly overlap."""
    field = field_of(one)
    shared = field * (_warped(field_of(other), warp, cv2.BORDER_CONSTANT) > 0.5)
    if shared.sum() < _LEAST_OVERLAP * field.sum():
        shared[:] = 0
    return detail_of(one, shared), detail_of(_warped(other, warp, cv2.BORDER_REPLICATE), shared), shared


def _matched_warp(ours: np.ndarray, theirs: np.ndarray, aspects: list[float]) -> np.ndarray | None:
    """The turn, zoom, shift and mirror that most of two pictures' matching keypoints agree on, if enough do."""
    alike = ours["description"].astype(np.float32) @ theirs["description"].astype(np.float32).T
    best = np.argsort(-alike.max(1))[:16]
    ours, theirs = ours[best], theirs[alike[best].argmax(1)]
    flipped = ours["mirrored"] != theirs["mirrored"]
    own_shape, other_shape = (np.diag([aspect**0.5, aspect**-0.5, 1]) for aspect in aspects)
    found, most = None, _LEAST_MATCHES - 1
    for mirror, kept in ((np.eye(3), ~flipped), (_MIRROR, flipped)):
        if kept.sum() <= most:
            continue
        onto = own_shape @ mirror
        source = ours["place"][kept] @ onto[:2, :2].T + onto[:2, 2]
        target = theirs["place"][kept] @ other_shape[:2, :2]
        fit, agree = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=2, maxIters=30, refineIters=2)
        if fit is not None and agree.sum() > most and 1 / _MOST_ZOOM < np.hypot(*fit[0, :2]) < _MOST_ZOOM:
            found, most = np.linalg.inv(other_shape) @ np.vstack([fit, [0, 0, 1]]) @ onto, agree.sum()
    return found


def _warped(picture: np.ndarray, warp: np.ndarray, border: int) -> np.ndarray:
    return cv2.warpAffine(picture, warp[:2], _SIZE, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)
