"""usage: s3_client.py HOST:PORT ACCESS_KEY SECRET_KEY REGION create|list|get BUCKET [KEY]"""

import sys

from minio import Minio


def main() -> None:
    endpoint, access_key, secret_key, region, action, bucket, *key = sys.argv[1:]
    client = Minio(endpoint=endpoint, access_key=access_key, secret_key=secret_key, region=region, secure=False)
    if action == "create":
        client.make_bucket(bucket_name=bucket)
    elif action == "list":
        for found in client.list_objects(bucket_name=bucket, recursive=True):
            print(found.object_name)
    else:
        sys.stdout.buffer.write(client.get_object(bucket_name=bucket, object_name=key[0]).read())


if __name__ == "__main__":
    main()
