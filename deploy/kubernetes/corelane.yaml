# Three nodes. Clients in the cluster use corelane.NAMESPACE.svc:9092.
apiVersion: v1
kind: Service
metadata:
  name: corelane
spec:
  clusterIP: None
  # The nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: corelane }
  ports:
    - { name: kafka, port: 9092 }
    - { name: controller, port: 9093 }
    - { name: admin, port: 9644 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: corelane
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: corelane }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: corelane
spec:
  serviceName: corelane
  replicas: 3
  podManagementPolicy: Parallel
  # Lets a restarted node catch up before the next one goes.
  minReadySeconds: 30
  selector:
    matchLabels: { app.kubernetes.io/name: corelane }
  template:
    metadata:
      labels: { app.kubernetes.io/name: corelane }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9644" }
    spec:
      terminationGracePeriodSeconds: 300
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        # This forbids io_uring, so the nodes use epoll. For io_uring, copy deploy/docker/seccomp.json
        # to /var/lib/kubelet/seccomp/corelane.json on each machine, and use
        # { type: Localhost, localhostProfile: corelane.json }.
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: corelane }
      containers:
        - name: corelane
          # Build it from deploy/docker/Dockerfile, and push it to your own registry.
          image: registry.example.com/corelane:0.1.0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            # Kubernetes sets this label from 1.28 on.
            - name: KAFKA_NODE_ID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - { name: DOMAIN, value: "corelane.$(NAMESPACE).svc" }
            - { name: KAFKA_PROCESS_ROLES, value: "broker,controller" }
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@corelane-0.$(DOMAIN):9093,1@corelane-1.$(DOMAIN):9093,2@corelane-2.$(DOMAIN):9093
            - { name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER }
            - { name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://:9093" }
            - { name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://$(POD).$(DOMAIN):9092" }
            - { name: KAFKA_DEFAULT_REPLICATION_FACTOR, value: "3" }
            - { name: KAFKA_MIN_INSYNC_REPLICAS, value: "2" }
          ports:
            - { name: kafka, containerPort: 9092 }
            - { name: controller, containerPort: 9093 }
            - { name: admin, containerPort: 9644 }
          # With whole CPUs and equal limits, the kubelet's static policy gives the pod CPUs of its own.
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          livenessProbe:
            httpGet: { path: /health/live, port: admin }
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /health/ready, port: admin }
          volumeMounts:
            - { name: data, mountPath: /var/lib/kafka/data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
