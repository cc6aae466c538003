# Fill in a copy, and keep it out of version control.
apiVersion: v1
kind: Secret
metadata:
  name: fewlabel
stringData:
  FEWLABEL_API_KEY: ""
  FEWLABEL_DATABASE_URL: postgresql://USER:PASSWORD@HOST:5432/DATABASE
