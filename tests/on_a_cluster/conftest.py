import contextlib
import uuid

import pyarrow.fs
import pytest

from gclr.settings.locations import locate
from tests.on_a_cluster.servers import s3_server, until


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        files = pyarrow.fs.S3FileSystem(endpoint_override=environment["AWS_ENDPOINT_URL"], allow_bucket_creation=True)

        def made_bucket():
            with contextlib.suppress(OSError):
                files.create_dir("tests/ready")
                return True

        until(made_bucket, "a bucket", 60)
        yield environment


@pytest.fixture
def store(s3_environment):
    return locate(f"s3://tests/{uuid.uuid4().hex}")
