# Only the job's own pods may connect to its pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fabc
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: fabc
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: fabc
