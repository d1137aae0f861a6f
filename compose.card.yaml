# Adds an Axera AXCL card to compose.yaml. This has never run on hardware. See docs/install.md.
# BUNDLE=~/bundle docker compose -f compose.yaml -f compose.card.yaml up -d --build
services:
  crossfind:
    build:
      target: card
    image: localhost/crossfind:card
    devices:
      - /dev/axcl_host
      - /dev/ax_mmb_dev
      - /dev/msg_userdev
      - /dev/p2p
    environment:
      CROSSFIND_ASSETS: /bundle
    volumes:
      - /usr/lib/axcl:/usr/lib/axcl:ro
      - /usr/bin/axcl:/usr/bin/axcl:ro
      # The card's lock, which every crossfind on the machine shares.
      - /run/lock:/run/lock
      - "${BUNDLE:?Set BUNDLE to the folder of the card's compiled graphs}:/bundle:ro"
