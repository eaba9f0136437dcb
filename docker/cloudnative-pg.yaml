# A CloudNativePG cluster that mounts the Dockerfile's target "extension". Push that image first, and
# put its name below. It must be built for the same PostgreSQL and Debian releases as the server's.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: pgexact
spec:
  instances: 2
  imageName: ghcr.io/cloudnative-pg/postgresql:18-minimal-bookworm
  storage:
    size: 10Gi
  postgresql:
    extensions:
      - name: pgexact
        image:
          reference: registry.example/pgexact:extension
        ld_library_path: [system]
---
apiVersion: postgresql.cnpg.io/v1
kind: Database
metadata:
  name: pgexact-app
spec:
  name: app
  owner: app
  cluster:
    name: pgexact
  extensions:
    - name: pgexact
