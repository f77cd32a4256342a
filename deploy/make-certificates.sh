#!/bin/sh
# Make the TLS files of one cluster, and a Dask configuration that requires them, in a new folder.
set -eu

if [ $# -ne 1 ]; then
    echo "Usage: $0 NEW_FOLDER" >&2
    exit 2
fi
umask 077
mkdir -- "$1" || exit 2 # Never replace the files of a running cluster.
CDPATH='' cd -- "$1"
echo '*' >.gitignore

# Without the authority's key, nobody can add a member later.
trap 'rm -f ca.key member.csr openssl.cnf ca.srl' EXIT
cat >openssl.cnf <<EOF
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
EOF
for owner in ca member; do
    openssl ecparam -name prime256v1 -genkey -noout -out $owner.key
done
openssl req -config openssl.cnf -new -x509 -sha256 -days 365 -extensions authority \
    -subj "/CN=fabc-dask authority" -key ca.key -out ca.pem
# Dask checks who signed a certificate, and not its host name, so one serves every machine.
openssl req -config openssl.cnf -new -subj "/CN=fabc-dask member" -key member.key -out member.csr
openssl x509 -req -sha256 -days 365 -extfile openssl.cnf -extensions member \
    -CA ca.pem -CAkey ca.key -CAcreateserial -in member.csr -out member.pem

folder=$(pwd | sed "s/'/''/g") # As YAML quotes it.
cat >dask.yaml <<EOF
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$folder/ca.pem'
      scheduler: &member
        cert: '$folder/member.pem'
        key: '$folder/member.key'
      worker: *member
      client: *member
EOF
echo "Set DASK_CONFIG to $PWD/dask.yaml for the scheduler, the workers and fabc."
