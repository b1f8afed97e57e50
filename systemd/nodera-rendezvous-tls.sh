# Copies the certificate and the key to where the relay reads them. With --watch, it goes on doing so.
# It polls, because a path unit misses a replaced symlink, and certbot runs its hooks for only some
# of the commands that renew. A systemd credential would stay as it was at the start.

copy() {
  cmp -s "$1" "$2" && return
  cat "$1" >"$2.tmp" && mv "$2.tmp" "$2" && echo "copied $1"
}

copy_both() {
  copy "$CERT_SOURCE" "$NODERA_RENDEZVOUS_TLS_CERT_FILE" &&
    copy "$KEY_SOURCE" "$NODERA_RENDEZVOUS_TLS_KEY_FILE"
}

if [ "$1" = --watch ]; then
  while sleep 5; do copy_both; done
else
  copy_both
fi
