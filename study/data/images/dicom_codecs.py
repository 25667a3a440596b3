"""A pydicom decoding plug-in that uses imagecodecs, for the compressions that Pillow does not fully read.

pydicom's own plug-ins for lossless and 12-bit JPEG will not do: pylibjpeg-libjpeg is under the GPL, and GDCM reads no
12-bit JPEG and crashes the process on a damaged header.
"""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_NAME = "medsweep"
_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def plugin_for(syntax: uid.UID) -> str:
    """The `decoding_plugin` for a transfer syntax. It is empty where pydicom may choose."""
    return _NAME if is_available(syntax) else ""


def is_available(syntax: str) -> bool:
    return syntax in (*_JPEG, *uid.JPEGLSTransferSyntaxes, *_JPEG_2000)


def decode_frame(data: bytes, runner: DecodeRunner) -> bytes:
    if runner.transfer_syntax in _JPEG:
        if _END_OF_IMAGE not in data[data.rfind(_START_OF_SCAN) :]:
            raise ValueError("the JPEG data is cut short")  # The decoder would fill in the rest.
        # With equal colour spaces nothing is converted. pydicom does that, as the DICOM header says.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    elif runner.transfer_syntax in _JPEG_2000:
        frame = imagecodecs.jpeg2k_decode(data)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        frame = imagecodecs.jpegls_decode(data)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()


for _syntax in filter(is_available, uid.AllTransferSyntaxes):
    get_decoder(_syntax).add_plugin(_NAME, (__name__, decode_frame.__name__))
