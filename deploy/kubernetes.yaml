# Set the repository and the image, and create the secret:
#   kubectl create secret generic bib --from-env-file=bib.env   # GH_TOKEN=… and OPENAI_API_KEY=…
apiVersion: v1
kind: ConfigMap
metadata:
  name: bib
data:
  issue-bot.json: |
    {"labels": ["bib"]}
---
# Each replica keeps its own disk, and with it unfinished work, changes that wait for approval, and its budget.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bib
spec:
  serviceName: bib
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: bib
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bib
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      # These settings rule out bubblewrap, so bib confines agents with Landlock, which the node's kernel must have.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: bib
          image: registry.example.com/bib:1.0.0
          args: [run, OWNER/REPO, --config, /config/issue-bot.json, --json]
          envFrom:
            - secretRef:
                name: bib
          resources:
            # For the agent and the project's checks. bib itself needs little.
            requests:
              cpu: "1"
              memory: 2Gi
            limits:
              memory: 8Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: home, mountPath: /var/lib/bib }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /config, readOnly: true }
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          configMap:
            name: bib
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
# The sandbox leaves the network open. This keeps agents from the cluster and the cloud's metadata service.
# Add a rule for a GitHub Enterprise Server, a proxy or a package mirror that has a private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: bib
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: bib
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
