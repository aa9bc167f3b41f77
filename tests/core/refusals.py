import grpc
import pytest


def refused(code, words):
    return pytest.raises(grpc.aio.AioRpcError, match=words, check=lambda error: error.code().name == code)
