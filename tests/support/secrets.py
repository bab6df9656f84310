"""Made-up secrets, put together here so that no file of the project holds one."""

import base64
import random

TOKEN = "ghp_" + "a1B2" * 9
KEY_LINES = base64.encodebytes(random.Random(0).randbytes(240)).decode().split()
KEY = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----\n"]
)
