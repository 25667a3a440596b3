from tests.store.conftest import bucket, quick, s3_server

__all__ = ["bucket", "quick", "s3_server"]
