# Segments one archive on a cluster that the Dask operator makes, and removes afterwards.
# Set the image, the two claims and the number of workers. See docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: fabc
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # No fsGroup: Kubernetes would change the group and mode of the files on a volume.
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - &tls {name: tls, secret: {secretName: fabc-tls}}
        - &tmp {name: tmp, emptyDir: {}}
        - {name: archive, persistentVolumeClaim: {claimName: fabc-archive, readOnly: true}}
        - {name: results, persistentVolumeClaim: {claimName: fabc-results}}
      containers:
        - name: job
          image: &image registry.example.org/fabc-dask:0.1.0
          command:
            - sh
            - -c
            # The scheduler may be late, or be moved to another node. Each attempt resumes the last,
            # unless `fabc cancel` ended that.
            - |
              for pause in 0 30 60 120 240; do
                sleep $pause
                { fabc "$@"; echo $? > "${TMPDIR:-/tmp}/status"; } 2>&1 | tee "${TMPDIR:-/tmp}/log"
                read status < "${TMPDIR:-/tmp}/status"
                if [ $status -le 1 ] || grep -q "^Error: .* was cancelled$" "${TMPDIR:-/tmp}/log"; then break; fi
              done
              exit $status
            - fabc
          args: [segment, /archive, --out, /results/vessels, --scheduler, &scheduler "tls://fabc-scheduler:8786"]
          envFrom: &s3
            - secretRef: {name: fabc-s3, optional: true}
          resources: &resources
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - &tls-mount {name: tls, mountPath: /run/tls, readOnly: true}
            - &tmp-mount {name: tmp, mountPath: /tmp}
            - {name: archive, mountPath: /archive, readOnly: true}
            - {name: results, mountPath: /results}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              # The address that the operator supplies is tcp://, so it is not used.
              command: [dask, worker, *scheduler]
              args: [--name, $(DASK_WORKER_NAME), --nthreads, "1", --dashboard-address, "127.0.0.1:0", --memory-limit, 2GiB]
              envFrom: *s3
              resources: *resources
              securityContext: *confined
              volumeMounts: *mounts
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: [*tls, *tmp]
          containers:
            - name: scheduler
              image: *image
              command: [dask, scheduler]
              args: [--port, "8786", --dashboard-address, "127.0.0.1:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources: *resources
              securityContext: *confined
              volumeMounts: [*tls-mount, *tmp-mount]
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: fabc
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
