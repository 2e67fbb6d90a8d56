# scripts/compose.sh lays out rootfs: tutti, a static busybox for the executor's shell, and the demo's action.
FROM scratch
COPY rootfs /
ENV PATH=/bin
CMD ["tutti", "serve"]
