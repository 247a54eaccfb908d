# A parameter server and a worker, in OpenPAI's format. From this folder: corral run --no-image job.yaml
protocolVersion: 2
name: line_fit
type: job

parameters:
  steps: 200
  rate: 0.1

prerequisites:
  - name: python
    type: dockerimage
    uri: python:3.12-slim

taskRoles:
  parameter_server:
    instances: 1
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
      ports:
        weights: 1
    commands:
      # It never ends by itself. The job ends when the workers have succeeded.
      - python3 fit.py serve $PAI_CONTAINER_HOST_IP $PAI_CONTAINER_HOST_weights_PORT_LIST <% $parameters.rate %>
  worker:
    instances: 1
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
    commands:
      - echo "$PAI_JOB_NAME, worker $PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX"
      - >-
        python3 fit.py work $PAI_HOST_IP_parameter_server_0 $PAI_PORT_LIST_parameter_server_0_weights
        <% $parameters.steps %>
