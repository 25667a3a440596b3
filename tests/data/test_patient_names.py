"""Patients from names alone, on the naming schemes of public datasets. Every id is invented."""

import hashlib
import random
import string
import uuid

import numpy as np
import pandas as pd
import pytest

from study.config.sections import DataSpec
from study.data.patients.ids import canonical, joined, no_ids
from study.data.patients.resolve import read_paths

PEOPLE = 24
SIDES = ("left", "right")
NAMES = ["".join(random.Random(n).choices(string.ascii_lowercase, k=7)) for n in range(200)]
TUMOURS = ["B_A", "B_F", "B_PT", "B_TA", "M_DC", "M_LC", "M_MC", "M_PC"]


def hexed(*seed, length=32):
    return hashlib.sha1(repr(seed).encode()).hexdigest()[:length]


def number(*seed, digits=7):
    return 10 ** (digits - 1) + int(hexed(*seed), 16) % (9 * 10 ** (digits - 1))


def uid(*seed):
    return f"1.3.6.1.4.1.9590.100.{number(*seed, digits=20)}"


def breakhis(p, n):
    return f"SOB_{TUMOURS[p % 8]}-{14 + p % 2}-{number(p, digits=5)}{['', 'AB', 'C'][p % 3]}-{[40, 100][n % 2]}-{n:03}"


# Each gives the path of patient p's image n. `{c}` is the patient's class, and `{m}` one that varies by image.
TOGETHER = {
    "Kermany CXR": lambda p, n: [
        f"train/{{c}}/IM-{100 + p:04}-0001{f'-{n:04}' * bool(n)}.jpeg",
        f"train/{{c}}/person{p}_{['bacteria', 'virus'][n % 2]}_{4 * p + n}.jpeg",
        f"train/{{c}}/NORMAL2-IM-{300 + p:04}-0001-{n:04}.jpeg",
        f"test/{{c}}/person{p}_virus_{4 * p + n}.jpeg",
    ][p % 4],
    "Kermany OCT": lambda p, n: f"train/{{m}}/{{m}}-{number(p)}-{n + 1}.jpeg",
    "BreakHis": lambda p, n: f"{{c}}/SOB/{NAMES[p % 8]}/{breakhis(p, 0)[:-7]}/{[40, 100][n % 2]}X/{breakhis(p, n)}.png",
    "BreakHis by zoom": lambda p, n: f"fold1/train/{[40, 100][n % 2]}X/{breakhis(p, n)}.png",
    "IDC": lambda p, n: f"{8863 + 97 * p}/{n % 2}/{8863 + 97 * p}_idx5_x{50 * n + 1}_y{50 * p + 1}_class{n % 2}.png",
    "IDC by class": lambda p, n: f"{{m}}/{8863 + 97 * p}_idx5_x{50 * n + 1}_y{50 * p + 1}_class{n % 2}.png",
    "CheXpert": lambda p, n: f"CheXpert-v1.0-small/train/patient{p:05}/study{n // 2 + 1}/view{n % 2 + 1}_frontal.jpg",
    "MURA": lambda p, n: f"MURA-v1.1/train/XR_{['HAND', 'WRIST'][n % 2]}/patient{p:05}/study1_{{m}}/image{n}.png",
    "MIMIC-CXR": lambda p, n: (
        f"files/p1{p % 10}/p1{p % 10}{number(p, digits=6)}/s5{number(p, n // 2)}/{hexed(p, n)}.jpg"
    ),
    "EyePACS": lambda p, n: f"{{m}}/{10 + 3 * p}_{SIDES[n]}.jpeg" if n < 2 else None,
    "ODIR": lambda p, n: f"Training Images/{p}_{SIDES[n]}.jpg" if n < 2 else None,
    "OAI knees": lambda p, n: f"train/{{m}}/9{number(p, digits=6)}{'LR'[n]}.png" if n < 2 else None,
    "CBIS-DDSM": lambda p, n: (
        f"{['Mass', 'Calc'][n // 2]}-Training_P_{p:05}_{SIDES[n % 2].upper()}_CC_1/{uid(p, n)}/{uid(n, p, 0)}/1-1.dcm"
    ),
    "DDSM": lambda p, n: f"{{c}}/{'ABC'[p % 3]}_{3000 + p}_1.{SIDES[n % 2].upper()}_{['CC', 'MLO'][n // 2]}.jpg",
    "INbreast": lambda p, n: f"{number(p, n, digits=8)}_{hexed(p, length=16)}_MG_{'LR'[n % 2]}_CC_ANON.dcm",
    "RSNA mammography": lambda p, n: f"train_images/{number(p, digits=5)}/{number(p, n, digits=9)}.dcm",
    "OASIS": lambda p, n: f"{{c}}/OAS1_{p:04}_MR{1 + n // 3}_mpr-{n % 2 + 1}_{100 + n}.jpg",
    "ADNI": lambda p, n: f"{{c}}/ADNI_{p % 12:03}_S_{number(p, digits=4)}_MR_I{number(p, n // 2)}_{n}.png",
    "BIDS": lambda p, n: f"sub-{p:02}/ses-{n // 2}/anat/sub-{p:02}_ses-{n // 2}_T1w_slice{n}.png",
    "BraTS": lambda p, n: f"{{m}}/BraTS20_Training_{p:03}_{['t1', 'flair'][n % 2]}_{70 + n}.png",
    "LGG-MRI": lambda p, n: "{0}/{0}_{1}.tif".format(f"TCGA_{['CS', 'DU', 'HT'][p % 3]}_{4900 + p}_1996090{p % 9}", n),
    "SARS-CoV-2 CT by patient": lambda p, n: f"{{c}}/Patient ({p})/{n}.png",
    "COVIDx-CT": lambda p, n: f"{{c}}_{100 + 7 * p}_{1200 + 2 * p + n // 2}_{n:04}.png",
    "C-NMC": lambda p, n: f"fold_{p % 3}/{{c}}/UID_{'H' * (p % 2)}{p // 2 + 1}_{n // 2 + 1}_{n % 2 + 1}_{{c}}.bmp",
    "malaria": lambda p, n: (
        f"{{m}}/C{40 + p}{f'P{p}ThinF' if p % 4 else '_thinF'}_IMG_2015091{p % 9}_14{p:02}0{n // 2}_cell_{n}.png"
    ),
    "Camelyon17": lambda p, n: f"patient_{p:03}_node_{n % 2}/patch_patient_{p:03}_node_{n % 2}_x_{32 * n}_y_{p}.png",
    "Camelyon16": lambda p, n: f"{{c}}/{{c}}_{p // 2 + 1:03}_{number(p, n // 2, digits=5)}_{256 * n}.png",
    "PAD-UFES": lambda p, n: (
        f"imgs_part_{n % 3}/PAT_{31 * p}_{number(p, n // 2, digits=4)}_{number(p, n, digits=3)}.png"
    ),
    "ChestX-ray14": lambda p, n: f"images_{p // 2:03}/images/{p:08}_{n:03}.png",
    "LIDC-IDRI": lambda p, n: f"LIDC-IDRI-{p:04}/{uid(p, n // 2)}/{uid(p, n // 2, 0)}/{n:06}.dcm",
    "POCUS": lambda p, n: (
        f"images/{{c}}_{NAMES[p // 2]}_vid{p}.avi_frame{7 * n}.jpg" if p % 2 else f"{NAMES[p + 50]}_frame{n}.jpg"
    ),
    "Roboflow": lambda p, n: f"{['train', 'valid'][n // 3]}/{{c}}/IMG_{p // 2}_jpg.rf.{hexed(p, n)}.jpg",
    "Roboflow, of patients": lambda p, n: f"train/{{c}}/{p}_{n // 2}_png.rf.{hexed(p, n)}.jpg",
    "Keras": lambda p, n: f"{{c}}/aug_{p}_{number(p, n, digits=4)}.jpeg",
    "edits": lambda p, n: f"{{c}}/{{c}} ({p // 2}){['', '_aug1', '_flipped', '-rot90'][n]}.png",
    "edits in front": lambda p, n: f"{{c}}/{['', 'flipped_', 'aug_3_', 'rotated90_'][n]}img{p // 2}.png",
    "edits in folders": lambda p, n: f"{['original', 'augmented', 'flipped', 'rot90'][n]}/{{c}}/{p // 2}.png",
    "edits of hashes": lambda p, n: f"{{c}}/{hexed(p)}{['', '_a', '_warp', ' (2)'][n]}.png",
    "visits as folders": lambda p, n: f"{{c}}/{['P', 'p-0'][n % 2]}{p}_visit{n // 2}/{n}.png",
    "slices": lambda p, n: f"{{c}}/P{p:03}slice{n:02}.png",
    "slice first": lambda p, n: f"{{c}}/slice{n + p % 9}_{p + 100}.png",
    "counter first": lambda p, n: f"{{c}}/{n + p // 2}_{number(p, digits=4)}.png",
    "own number first": lambda p, n: f"{{c}}/img{4 * p + n}_{p}.png",
    "date first": lambda p, n: f"2019-03-{(p + 5 * n) % 28 + 1:02}/{number(p)}_{n}.png",
    "date second": lambda p, n: f"{{c}}/{p}_2019{n // 2 + 1:02}{p + 1:02}_{n}.png",
    "side first": lambda p, n: f"{{c}}/{SIDES[n]}/{p}.png" if n < 2 else None,
    "letters": lambda p, n: f"{{c}}/{p:03}{'abcd'[n]}.png",
    "people's names": lambda p, n: f"{{m}}/{NAMES[p]}_{n}.png",
    "hospitals": lambda p, n: f"hospital_{p % 12}/{500 + p}/{n}.png",
    "accession numbers": lambda p, n: f"A{p:02}/{number(p, n // 2)}/{n}.png",
    "PadChest": lambda p, n: f"{(4 * p + n) % 15}/2168401113{number(p, digits=26)}_0{n}-{number(p, n, digits=3)}.png",
    "Messidor": lambda p, n: f"Base11/200510{p // 4 + 10}_{number(p, digits=5)}_0{n + 1}00_PP.tif",
    "MIAS": lambda p, n: f"{{c}}/mdb{p:03}{'lr'[n]}{'lm'[p % 2]}.png" if n < 2 else None,
    "views that run on": lambda p, n: f"{{c}}/{p:04}{['LCC', 'RCC', 'LMLO', 'RMLO'][n]}.png",
    "numbers that run on": lambda p, n: f"{{c}}/s{p:02}v{n}.png",
    "initials that run on": lambda p, n: f"{{c}}/{NAMES[p][:3]}{n}.png",
    "visits first": lambda p, n: f"visit{n}/{p:03}.png",
    "sequences first": lambda p, n: f"{['T1', 'T2', 'FLAIR', 'DWI'][n]}/{p:03}.png",
    "a few slices first": lambda p, n: f"{{c}}/slice{n}_{p}.png",
    "image first": lambda p, n: f"{{c}}/img{n}_case{p}.png",
    "own number, then a code": lambda p, n: f"{{m}}/{4 * p + n:05}_K{p:03}.png",
    "date, then a short id": lambda p, n: f"{{m}}/2019{n // 2 + 1:02}{p + 1:02}_{100 + p}_{n % 2}.png",
    "numbered UIDs": lambda p, n: f"{{c}}/{uid(p)}.{n + 1}.png",
    "Augmentor": lambda p, n: f"{{c}}/{f'a_original_{p}.jpg_{uuid.UUID(hexed(p, n))}' if n else p}.jpg",
    "unknown edits in front": lambda p, n: f"{{c}}/{['', 'gamma_', 'elastic_', 'warp_'][n]}IMG{p:04}.jpg",
    "unknown views in front": lambda p, n: f"{{c}}/{['clinic', 'derm'][n]}_{p:03}.jpg" if n < 2 else None,
    "unknown views as folders": lambda p, n: f"{['wide', 'near'][n]}/{p:03}.jpg" if n < 2 else None,
    "a few slices' numbers first": lambda p, n: f"{{c}}/{26 + n} ({p}).jpg",
    "Kather 2016": lambda p, n: f"{{m}}/{hexed(p, n, length=4)}_CRC-Prim-HE-{p + 1:02}_{n:03}.tif_Row_1_Col_151.tif",
    "the grade in front": lambda p, n: f"{{c}}/{(p + n) % 5}_{p + 100}_{n}.png",
    "UUID folders": lambda p, n: f"{uuid.UUID(hexed(p))}/{uuid.UUID(hexed(p, n))}.png",
}
# Each gives the path of image n, in one of two classes that both count from one.
APART = {
    "radiography": lambda n: f"{{c}}/images/{{c}}-{1000 + n // 2}.png",
    "SARS-CoV-2 CT": lambda n: f"{{c}}/{['Covid-19', 'Non-Covid'][n % 2]} ({n // 2}).png",
    "BUSI": lambda n: f"{{c}}/{{c}} ({n // 2}).png",
    "ISIC": lambda n: f"ISIC_{n:07}{'_downsampled' * (n % 3 == 0)}.jpg",
    "RSNA pneumonia": lambda n: f"stage_2_train_images/{uuid.UUID(hexed(n))}.dcm",
    "APTOS": lambda n: f"train_images/{hexed(n, length=12)}.png",
    "NCT-CRC": lambda n: f"{{c}}/ADI-TCGA-{NAMES[n].upper()}.tif",
    "LC25000": lambda n: f"lung_image_sets/{{c}}/lung{{c}}{n // 2}.jpeg",
    "brain tumours": lambda n: f"{['Training/{c}/Tr', 'Testing/{c}/Te'][n // 100]}-gl_{n % 100 // 2:04}.jpg",
    "Shenzhen and Montgomery": lambda n: f"{['CHNCXR', 'MCUCXR'][n // 100]}_{n % 100 + n // 100:04}_{n % 2}.png",
    "BrEaST": lambda n: f"images/case{n:03}.png",
    "sets that count from one": lambda n: f"{['train', 'test'][n // 100]}/{{c}}/{n % 100 // 2}.png",
    "shards": lambda n: f"images_{n % 12:03}/{n}.png",
    "buckets": lambda n: f"{hexed(n)[:2]}/{hexed(n)}.png",
    "a count in hexadecimal": lambda n: f"e{n:05x}.png",
    "sites that count from one": lambda n: f"site_{'ab'[n // 100]}/{n % 100}.png",
    "short hashes": lambda n: f"{{c}}/{hexed(n, length=6)}.png",
    "age first": lambda n: f"{{c}}/age{20 + number(n) % 30}_{n}.png",
    "sources": lambda n: f"{{c}}/{NAMES[n % 5]}_{n // 10}.png",
    "ages": lambda n: f"{{c}}/{n}_{20 + number(n) % 30}_{'MF'[n % 3 % 2]}.png",
    "sizes": lambda n: f"{{c}}/{n}_{500 + n % 15}x512.png",
    "random letters and digits": lambda n: (
        f"{{c}}/{''.join(random.Random(n).choices(string.ascii_letters + string.digits, k=10))}.png"
    ),
    "a class of edits": lambda n: f"{{c}}/{{c}}_aug_{n // 2}.png",
    "a class of slices": lambda n: f"{{c}}/{{c}}19_slice{n // 2}.png",
    "renamed by Windows": lambda n: f"{{c}}/image{f' ({n // 2})' * (n > 1)}.png",
}


def groups(paths, labels, **keys):
    images, labels = pd.Series(paths, dtype="str"), pd.Series(labels, dtype="str")
    hints = read_paths(images, labels, no_ids(images.index), DataSpec(name="-", **keys), np.zeros(len(paths), bool))
    sets = joined(np.arange(len(images)), *(hints[key] for key in ("patient", "copies", "whole", "namesake")))
    return pd.factorize(sets)[0].tolist()


def dataset(scheme, people=PEOPLE):
    """Paths, labels and true patients."""
    found = []
    for p, n in np.ndindex(people, 4):
        if path := scheme(p, n):
            own, mixed = ["well", "sick"][p % 2], ["well", "sick"][(p + n * (p % 3 == 0)) % 2]
            found.append((path.format(c=own, m=mixed), mixed if "{m}" in path else own, p))
    return map(list, zip(*found, strict=True))


@pytest.mark.parametrize("name", TOGETHER)
def test_each_patient_is_one_group(name):
    paths, labels, patients = dataset(TOGETHER[name])
    assert groups(paths, labels) == patients


@pytest.mark.parametrize("name", APART)
def test_running_numbers_and_random_names_join_nothing(name):
    labels = ["well", "sick"] * 100
    paths = [APART[name](n).format(c=label) for n, label in enumerate(labels)]
    assert groups(paths, labels) == list(range(200))


@pytest.mark.parametrize("scheme", ["P{p}_{n}", "patient_{p}/{n}", "{p}04817_{n}", "vid{p}_frame{n}"])
def test_a_few_patients_are_found_if_spelled_like_patients(scheme):
    paths, labels, patients = dataset(lambda p, n: scheme.format(p=p + 1, n=n) + ".png", people=6)
    assert groups(paths, labels) == patients


@pytest.mark.parametrize("site", [lambda n: NAMES[n], lambda n: f"H{n:02}", lambda n: 2005 + n])
def test_many_sites_give_way_to_their_patients(site):
    paths, labels, patients = dataset(lambda p, n: f"{site(p // 5)}/{700 + p}_{n}.png", people=60)
    assert groups(paths, labels) == patients


def test_a_few_patients_who_are_named_unlike_the_rest_stay_together():
    paths, labels, patients = dataset(lambda p, n: f"{{c}}/{NAMES[p] if p < 3 else p}_{n}.png")
    assert groups(paths, labels) == patients


def test_a_number_in_a_classs_name_is_no_part():
    labels = ["COVID-19", "Normal"] * 48
    paths = [f"{label}/{label}_{n % 24}_{n // 24}.png" for n, label in enumerate(labels)]
    assert groups(paths, labels) == list(range(24)) * 4


def test_classes_that_number_their_own_few_patients():
    paths, labels, patients = dataset(lambda p, n: f"{{c}}/{{c}}_{p // 2 + 1}_{n}.png", people=12)
    assert groups(paths, labels) == patients


def test_a_patient_with_most_of_the_images_is_no_source():
    paths, labels, patients = dataset(lambda p, n: f"{p}_{n}.png")
    more = [f"0_{n}.png" for n in range(4, 150)]
    assert groups(paths + more, labels + ["well"] * len(more)) == patients + [0] * len(more)


@pytest.mark.parametrize("scheme", ["{name}/{name}_{n}.png", "{c}/{n}.png", "type{c}_{n}.png"])
def test_many_classes_are_no_patients(scheme):
    paths = [scheme.format(name=NAMES[c], c=c, n=n) for c, n in np.ndindex(14, 10)]
    assert groups(paths, [f"kind {c}" for c, _ in np.ndindex(14, 10)]) == list(range(140))


def test_classes_that_are_merged_by_renaming_are_no_patients():
    paths = [f"{NAMES[c]}/{n}.png" for c, n in np.ndindex(14, 10)]
    rename = {NAMES[c]: "ab"[c // 7] for c in range(14)}
    assert groups(paths, ["a"] * 70 + ["b"] * 70, rename=rename) == list(range(140))


@pytest.mark.parametrize(
    "name", ["MIAS", "views that run on", "unknown views in front", "own number, then a code", "the grade in front"]
)
def test_the_few_patients_with_a_second_image_stay_together(name):
    paths, labels, patients = dataset(lambda p, n: TOGETHER[name](p, n) if n <= (p % 29 == 3) else None, people=200)
    assert groups(paths, labels) == patients


def test_a_rare_repeat_is_kept_together():
    paths = [f"{n}_0.png" for n in range(100)] + ["7_1.png"]
    assert groups(paths, ["a", "b"] * 50 + ["b"]) == [*range(100), 7]


def test_a_copy_goes_with_the_original_in_its_own_set():
    paths = ["train/a/1.png", "train/a/1_flip.png", "test/a/1.png", "test/a/2.png", "train/a/2_flip.png"]
    assert groups(paths, ["a"] * 5) == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("spellings", [("0007", "7", "7.0", " 7"), ("P7", "p-7", "P_007", "p 7"), ("1-02", "01_2")])
def test_spellings_of_one_id(spellings):
    assert len(set(map(canonical, spellings))) == 1


def test_different_ids_stay_different():
    ids = ["1-23", "12-3", "123", "7", "70", "7.1", "7.10", "P7", "Q7", "7P", "107", "17", "王", "李", "?"]
    assert len(set(map(canonical, ids))) == len(ids)
