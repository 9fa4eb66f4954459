"""Pictures as data URLs, so that a page is one file."""

import base64
import io

from PIL.Image import Image


def data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def jpeg_url(picture: Image) -> str:
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return data_url("jpeg", jpeg)
