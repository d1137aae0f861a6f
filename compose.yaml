# FOLDER=~/Pictures docker compose up -d --build. See docs/install.md.
name: crossfind

services:
  crossfind:
    build: .
    image: localhost/crossfind
    pull_policy: build
    # Any user who can read the folders. The same user must own the volumes' files at every start.
    user: "${PUID:-1000}:${PGID:-1000}"
    ports:
      - "8010:8010"
    environment:
      # Colons separate folders, and NAME= chooses a collection: /folders/library:docs=/folders/docs
      CROSSFIND_WATCH: /folders/library
      TZ: "${TZ:-UTC}"
    volumes:
      - data:/data
      - models:/models
      - type: bind
        source: "${FOLDER:?Set FOLDER to the folder to index, here or in a file named .env}"
        target: /folders/library
        read_only: true
        bind:
          create_host_path: false
    restart: unless-stopped
    # Requests get 30 s to finish, and then the graphs are saved.
    stop_grace_period: 2m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
  models:
