"""Lays one picture over another with OpenCV, and measures how well they then agree."""

import cv2
import numpy as np

from study.data.audit.detail import agreement, correlation, detail_of, field_of, sketch_of
from study.data.audit.stills import is_one_still
from study.data.images.signatures import PICTURE_SIDE, picture_of

_SIZE = PICTURE_SIDE, PICTURE_SIDE
_LAST = PICTURE_SIDE - 1
_MIRROR = np.array([[-1.0, 0, _LAST], [0, 1, 0], [0, 0, 1]])
_QUARTER = np.array([[0.0, -1, _LAST], [1, 0, 0], [0, 0, 1]])
_TURNS = [mirror @ np.linalg.matrix_power(_QUARTER, n) for mirror in (np.eye(3), _MIRROR) for n in range(4)]

_MATCHES, _LEAST_MATCHES, _TRIALS = 32, 5, 200
_MOST_ZOOM = 2.2
# Two pictures must share this much of the smaller one, or a caption alone could join them.
_LEAST_OVERLAP, _LEAST_PIXELS = 0.5, 250
# Registration is the costly step, and does not rescue a pair whose correlation or agreement starts below these.
_PROMISING, _HOPELESS = 0.6, 0.4
# A pair that agrees better than this is joined in any dataset, so nothing more need be tried.
CERTAIN = 0.97
_STEPS = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 3e-3


def likeness(pair: tuple[list[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """Two pictures' `agreement` once registered, or 0 if no warp is promising; and their correlation as they lie.

    `pair` has their signatures, and their keypoints.
    """
    signatures, keypoints = pair
    if is_one_still(*signatures):
        return 1.0, 1.0
    one, other = map(picture_of, signatures)
    ours, theirs = sketch_of(one), sketch_of(other)
    matched = _matched_warp(keypoints[0], keypoints[1])
    found = 0.0 if matched is None else _registered(one, other, matched)
    # Small or smooth pictures have too few keypoints to go by.
    fits = [abs(np.vdot(ours, np.rot90(side, n))) for side in (theirs, theirs[:, ::-1]) for n in range(4)]
    if max(fits) > max(_PROMISING, found):
        found = max(found, _registered(one, other, _TURNS[np.argmax(fits)]))
    return found, float(np.vdot(ours, theirs))


def _registered(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> float:
    """`warp` takes a place in `one` to that in `other`, roughly. It is refined by maximising their correlation."""
    if abs(np.linalg.det(warp)) < 1:  # The wider view has the coarser detail, which is all that both can show.
        one, other, warp = other, one, np.linalg.inv(warp)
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
    ours, theirs = field_of(one), field_of(other)
    shared = ours * (_warped(theirs, warp, cv2.BORDER_CONSTANT) > 0.5)
    smaller = min(ours.sum(), theirs.sum() / abs(np.linalg.det(warp)))
    if shared.sum() < max(_LEAST_OVERLAP * smaller, _LEAST_PIXELS):
        shared[:] = 0
    return detail_of(one, shared), detail_of(_warped(other, warp, cv2.BORDER_REPLICATE), shared), shared


def _matched_warp(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """The affine warp that most of two pictures' matching keypoints agree on, if enough do."""
    alike = ours["description"].astype(np.float32) @ theirs["description"].astype(np.float32).T
    best = np.argsort(-alike.max(1))[:_MATCHES]
    ours, theirs = ours[best], theirs[alike[best].argmax(1)]
    flipped = ours["mirrored"] != theirs["mirrored"]
    found, most = None, _LEAST_MATCHES - 1
    for kept, handedness in ((~flipped, 1), (flipped, -1)):
        if kept.sum() <= most:
            continue
        source, target = (side["place"][kept].astype(np.float32) for side in (ours, theirs))
        fit, agree = cv2.estimateAffine2D(source, target, ransacReprojThreshold=1.5, maxIters=_TRIALS, refineIters=2)
        if fit is not None and agree.sum() > most and _is_plausible(fit[:, :2], handedness):
            found, most = np.vstack([fit, [0, 0, 1]]), agree.sum()
    return found


def _is_plausible(linear: np.ndarray, handedness: int) -> bool:
    if not handedness * np.linalg.det(linear) > 0:
        return False
    longest, shortest = np.linalg.svd(linear, compute_uv=False)
    return bool(shortest > 1 / _MOST_ZOOM and longest < _MOST_ZOOM)


def _warped(picture: np.ndarray, warp: np.ndarray, border: int) -> np.ndarray:
    return cv2.warpAffine(picture, warp[:2], _SIZE, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)
