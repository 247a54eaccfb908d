protocolVersion: 2
name: hello
type: job
prerequisites:
  - name: python
    type: dockerimage
    uri: python:3.12-slim
taskRoles:
  worker:
    instances: 1
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 1024
      gpu: 0
    commands:
      - echo "Hello from $PAI_JOB_NAME"
