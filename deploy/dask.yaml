# The image's Dask settings. Without these files a scheduler or worker does not start.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /run/tls/ca.pem
      scheduler: &member
        cert: /run/tls/member.pem
        key: /run/tls/member.key
      worker: *member
      client: *member
