# shellcheck shell=bash
# The folder that fetched and compiled things are kept in.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/corelane/clients
mkdir -p "$cache"

# usage: once FUNCTION INPUT...
# Has the function fill a folder that is named after its inputs, unless that folder exists.
once() {
  local fill=$1 folder
  shift
  folder=$cache/$fill-$(cat "$@" | sha256sum | cut -c1-16)
  {
    flock 9
    if [[ ! -d $folder ]]; then
      rm -rf "$folder.partial"
      mkdir "$folder.partial"
      "$fill" "$folder.partial" >&2 9>&-
      mv "$folder.partial" "$folder"
    fi
  } 9>"$folder.lock"
  echo "$folder"
}
