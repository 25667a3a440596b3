"""Downloads the public datasets that need no account, and says where the others are."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from study.base.atomic import draft_of, sweep
from study.base.progress import progress_bar
from study.errors import StudyError, require_known


@dataclass(frozen=True)
class Download:
    """`file` is its place under the data root. A zip file is unpacked into a folder of its name."""

    url: str
    checksum: str
    file: str
    credit: str


def _medmnist(name: str, md5: str) -> Download:
    url = f"https://zenodo.org/records/10519652/files/{name}.npz?download=1"
    return Download(url, f"md5:{md5}", f"medmnist/{name}.npz", "MedMNIST v2 (Yang et al. 2023), CC BY 4.0")


DOWNLOADS = {
    "breastmnist": _medmnist("breastmnist", "750601b1f35ba3300ea97c75c52ff8f6"),
    "pneumoniamnist": _medmnist("pneumoniamnist", "28209eda62fecd6e6a2d98b1501bb15f"),
    "ultrasound": Download(
        "https://data.mendeley.com/public-files/datasets/wmy84gzngw/files/"
        "b63daee9-78de-4122-8475-9b3aa22ffd64/file_downloaded",
        "sha256:87dbd3aaa89e2d8886839983be3a985b7b190d5d8cb167d95a8dcd5d224b63f7",
        "ultrasound.zip",
        "Breast Ultrasound Image (Rodrigues 2017, doi:10.17632/wmy84gzngw.1), CC BY 4.0",
    ),
}

# Where each of the others is, and what its folder must hold.
BY_HAND = {
    "covidx": (
        "Kaggle's andyczhao/covidx-cxr2 (needs an account), or github.com/lindawangg/COVID-Net for versions with three "
        "classes",
        "one version's label files (train*.txt, test*.txt) and the images under train/ and test/",
    ),
    "covidx_ct": (
        "Kaggle's hgunraj/covidxct (needs an account)",
        "one version's label files (train_*.txt, val_*.txt, test_*.txt) and its folder of images",
    ),
    "covid_ct": (
        "github.com/UCSD-AI4H/COVID-CT",
        "CT_COVID/ and CT_NonCOVID/, and a labels.csv with the columns image, label and patient",
    ),
    "chestxray14": (
        "nihcc.app.box.com/v/ChestXray-NIHCC (12 archives)",
        "Data_Entry_2017_v2020.csv, train_val_list.txt, test_list.txt and the unpacked images",
    ),
    "lidc": (
        "The Cancer Imaging Archive, doi:10.7937/K9/TCIA.2015.LO9QL9SX (about 128 GB)",
        "the DICOM series and the readers' XML files, in any folders",
    ),
}


def fetch(name: str, root: Path) -> Path:
    """The dataset's folder or file, which appears whole or not at all. One that is there already is left as it is."""
    require_known(name, [*DOWNLOADS, *BY_HAND], "The dataset must be one that `study fetch` lists")
    if name in BY_HAND:
        place, layout = BY_HAND[name]
        raise StudyError(f"{name} must be downloaded by hand, from {place}. {root / name} must hold {layout}.")
    download = DOWNLOADS[name]
    target = root / download.file.removesuffix(".zip")
    if target.is_file() or any(target.glob("*")):
        return target

    import pooch

    sweep(target.parent)
    pooch.get_logger().setLevel("WARNING")
    with draft_of(target) as scratch, progress_bar(f"Downloading {name}", total=1) as advance:
        try:
            downloader = pooch.HTTPDownloader(progressbar=_PoochBar(advance))
            draft = Path(pooch.retrieve(download.url, download.checksum, "download", scratch, downloader=downloader))
        except ValueError as error:
            raise StudyError(f"The download from {download.url} fails its checksum, so nothing was kept.") from error
        except OSError as error:
            raise StudyError(f"{name} could not be downloaded from {download.url}: {error}.") from error
        if download.file.endswith(".zip"):
            with zipfile.ZipFile(draft) as archive:
                archive.extractall(scratch / name)
            draft = scratch / name
        draft.replace(target)
    return target


@dataclass
class _PoochBar:
    """What pooch asks of a progress bar. It sets `total`, in bytes."""

    advance: Callable[[float], None]
    total: int = 0

    def update(self, size: int) -> None:
        self.advance(size / self.total if self.total else 0)

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass
