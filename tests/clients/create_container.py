"""Creates the container `traces` at an endpoint of Azure's blob storage, given an account's name and key."""

import sys

from azure.storage.blob import BlobServiceClient

endpoint, name, key = sys.argv[1:]
client = BlobServiceClient(endpoint, {"account_name": name, "account_key": key}, api_version="2023-11-03")
client.create_container("traces")
