# A cluster on one host, with TLS, on a private network. See docs/clusters.md.
name: fabc

x-member: &member
  image: fabc-dask
  pull_policy: never
  # The owner of the TLS files, who will also own the results.
  user: ${FABC_USER:?set it to your user and group ids, as in 1000:1000}
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    # Passed on only if they are set.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
  volumes:
    - type: bind
      source: ${FABC_TLS:?set it to the folder from make-certificates.sh}
      target: /run/tls
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ${FABC_ARCHIVE:?set it to the folder of photographs}
      target: /archive
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ${FABC_RESULTS:?set it to a folder for results}
      target: /results
      bind: {create_host_path: false}

services:
  scheduler:
    <<: *member
    command: dask scheduler --port 8786 --dashboard-address 127.0.0.1:8787
    restart: unless-stopped

  worker:
    <<: *member
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit ${FABC_WORKER_MEMORY:-2GiB}
      --dashboard-address 127.0.0.1:0
    restart: unless-stopped
    depends_on: [scheduler]
    deploy:
      replicas: ${FABC_WORKERS:-2}

  fabc:
    <<: *member
    entrypoint: [fabc]
    profiles: [client]

networks:
  default:
    internal: ${FABC_OFFLINE:-true} # S3 needs false. No port is published either way.
