# Any pod answers decisions. Scrape the pods themselves: only a shard's owner has its metrics.
apiVersion: v1
kind: Service
metadata:
  name: rearm
spec:
  selector:
    app.kubernetes.io/name: rearm
  ports:
    - { name: http, port: 9788, targetPort: http }
