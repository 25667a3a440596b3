"""What else the tables say of each image, such as the patient's age."""

import pandas as pd

from study.data.readers.columns import cell
from study.data.readers.headings import plain
from study.data.readers.links import Link


def further_columns(links: list[Link]) -> pd.DataFrame:
    """Every column as text, indexed by image. A value is missing where it is blank, or an image's rows disagree."""
    spelled: dict[str, str] = {}
    parts = []
    for link in links:
        images = pd.Series(link.clear_images, dtype=object).explode().dropna()
        # Tables for the training and the test set may spell one heading in two ways.
        places = {
            spelled.setdefault(plain(heading), heading): place
            for place, heading in enumerate(link.table.header)
            if plain(heading)
        }
        columns = {heading: [cell(row, place) or None for row in link.table.rows] for heading, place in places.items()}
        if columns:
            parts.append(pd.DataFrame(columns, dtype="str").iloc[images.index].set_axis(images.to_numpy()))
    table = pd.concat(parts) if parts else pd.DataFrame()
    if table.index.is_unique:
        return table
    by_image = table.groupby(level=0)
    return by_image.first().where(by_image.nunique() == 1)
