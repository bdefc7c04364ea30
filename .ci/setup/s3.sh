#!/usr/bin/env bash
# Install an S3 server in build/s3, which the tests start on loopback.
# It has its own environment because moto and s3fs pin different versions of botocore.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ ! -x build/s3/bin/moto_server ]]; then
    python3 -m venv build/s3
    build/s3/bin/pip install --quiet 'moto[s3]>=5,<6' flask flask-cors
fi
