"""What a file is, by its name or its first bytes."""

import re

HEAD_BYTES = 132


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RAW_SUFFIXES = _words("3fr arw cr2 cr3 crw dng erf iiq kdc mrw nef nrw orf pef raf raw rw2 sr2 srw x3f")
# Unsupported formats are here too, so that they get a failed row and are not passed over.
IMAGE_SUFFIXES = RAW_SUFFIXES | _words(
    "jpg jpeg jpe jfif mpo png apng tif tiff jp2 j2k j2c jpc jpf jpx bmp dib ppm pgm pbm pnm gif webp "
    "dcm dicom heic heif hif avif jxl jls psd tga exr pcx e2e fda fds"
)
IMAGE_SUFFIX_PATTERN = "|".join(sorted(IMAGE_SUFFIXES))
_OTHER_SUFFIXES = _words(
    "txt md csv tsv xls xlsx xlsm ods doc docx pdf json xml html htm ini db log yaml yml toml zip parquet "
    "py lnk exe dll"
)
_SYSTEM_NAMES = {"system volume information"} | _words(
    "thumbs.db ehthumbs.db desktop.ini .ds_store dicomdir __macosx @eadir .appledouble .thumbnails .git "
    ".ipynb_checkpoints .trash .trashes .spotlight-v100 .fseventsd .snapshot .snapshots $recycle.bin "
    "#recycle lost+found"
)

_SIGNATURES = {
    "DICOM": rb".{128}DICM"
    # Old exports have no preamble.
    rb"|\x02\x00[\x00\x01]\x00(UL|OB)|\x08\x00[\x00\x05\x08\x16]\x00(UL|CS|UI|.\x00\x00\x00)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "camera RAW": rb"II\*\x00.{4}CR\x02|IIR[OS]|MMOR|IIU\x00|FUJIFILMCCD"
    rb"|.{4}ftypcrx |II.{4}HEAPCCDR|FOVb|\x00MRM",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "JPEG 2000": rb"\x00\x00\x00\x0cjP  \r\n|\xff\x4f\xff\x51",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "PPM": rb"P[1-6]\s+[#\d]",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF.{4}WEBP",
    "gzip": rb"\x1f\x8b\x08",
    "AVIF": rb".{4}ftypavi[fs]",
    "HEIC": rb".{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
    "Photoshop": rb"8BPS",
}
_PATTERNS = [(name, re.compile(pattern, re.DOTALL)) for name, pattern in _SIGNATURES.items()]


def sniff(head: bytes) -> str | None:
    """Return the name of the format that starts with these bytes."""
    return next((name for name, pattern in _PATTERNS if pattern.match(head)), None)


def suffix(name: str) -> str:
    """Return the extension in lower case, without its dot and looking through ".gz"."""
    _, dot, extension = name.lower().removesuffix(".gz").rpartition(".")
    return extension if dot else ""


def stem(name: str) -> str:
    """Return `name` without an image extension. The dots of "1.2.840.1" and "a.1" stay."""
    if suffix(name) not in IMAGE_SUFFIXES:
        return name
    return name.rsplit(".", 2 if name.lower().endswith(".gz") else 1)[0]


def is_system_name(name: str) -> bool:
    """Tell the files and folders that operating systems, file servers and viewers leave among images."""
    return name.startswith(("._", ".Trash-")) or name.lower() in _SYSTEM_NAMES


def is_image_name(name: str) -> bool | None:
    """Return whether the name is an image's, or None if only the content can tell."""
    extension = suffix(name)
    if extension in IMAGE_SUFFIXES:
        return True
    return False if extension in _OTHER_SUFFIXES or name.lower().endswith((".tar.gz", ".tgz")) else None


def is_dicom_name(name: str) -> bool:
    """Tell the names that DICOM exports use, so that a damaged one fails and is not passed over."""
    return re.fullmatch(r"([A-Z]{2}\.)?[012](\.\d+){4,}|(IMG?|I)[_-]?\d+", name, re.IGNORECASE) is not None
