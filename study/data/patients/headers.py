"""The ids in DICOM headers, less those that an anonymiser gave to unrelated studies."""

import numpy as np
import pandas as pd

from study.data.patients.ids import canonical_ids, distinct
from study.data.survey import Survey

_PLACEHOLDER = r"anon|anonymous|anonymi[sz]ed|unknown|none|null|na|dummy|removed|deidentified|noid|patient|patientid"
_FILLER = r"0+|1{4,}|9{4,}|x{3,}|0?12345\d*"
_WORD = r"\D*|(?:anon[a-z]*|dummy|test|site|hospital|cent(?:er|re))[-_ ^]?\d+"
# An id on fewer studies than this is believed, whatever it looks like.
_MANY = 5


def header_ids(survey: Survey, known: pd.Series) -> tuple[pd.DataFrame, np.ndarray]:
    """The columns `patient`, `issuer`, `study` and `series`; and the rows that had a dummy in one of them.

    `known` has the patients that a table or the folders give.
    """
    columns = survey.patient, survey.issuer, survey.study_uid, survey.series_uid
    written, issuer, study, series = (pd.Series(column, dtype="str").replace("", None) for column in columns)
    patient, issuer = canonical_ids(written), canonical_ids(issuer)
    # The issuer is optional, so a file without one belongs to the only issuer that uses its id.
    issuer = issuer.fillna(issuer.groupby(patient).transform("first").where(distinct(issuer, patient) == 1))
    issued = with_issuer(patient, issuer)

    owners = known.fillna(issued)
    dummy_study = _holds_most(study, owners.fillna(series))
    dummy_series = _holds_most(series, owners.fillna(study))
    study, series = study.mask(dummy_study), series.mask(dummy_series)
    dummy_patient = _is_dummy(issued, written, study.fillna(known))
    dummy_patient |= patient.str.fullmatch(_PLACEHOLDER)
    ids = pd.DataFrame({"patient": patient.mask(dummy_patient), "issuer": issuer, "study": study, "series": series})
    return ids, np.flatnonzero(dummy_patient | dummy_study | dummy_series)


def with_issuer(patient: pd.Series, issuer: pd.Series) -> pd.Series:
    return patient + (" of " + issuer).fillna("")


def _holds_most(ids: pd.Series, others: pd.Series) -> pd.Series:
    """Whether each id is on many different `others`, and on more than half of them."""
    spans = distinct(others, ids)
    return (spans >= _MANY) & (spans > others.nunique() / 2)


def _is_dummy(ids: pd.Series, written: pd.Series, studies: pd.Series) -> pd.Series:
    """A real patient can have many studies too, so the id must also hold most of them or be spelled like a filler."""
    if ids.nunique() == 1 and ids.notna().all():
        return ids.notna()
    spans = distinct(studies, ids)
    is_filler = written.str.fullmatch(_FILLER, case=False) & (spans >= 3 * spans.groupby(ids).first().quantile(0.25))
    is_word = written.str.fullmatch(_WORD, case=False) & (spans > studies.nunique() / 4)
    return _holds_most(ids, studies) | ((spans >= _MANY) & (is_filler | is_word))
