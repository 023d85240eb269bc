#!/bin/bash
# Headless Chromium, with its own sandbox on, takes a screenshot of a local page that a script has painted.
. ./common.sh

echo '<body><script>document.body.style.background = "rgb(" + 6 * 7 + ", 128, 255)"</script>' >page.html
chown nobody .
HOME=$PWD as nobody chromium --headless --disable-gpu --no-first-run --disable-background-networking \
	--disable-component-update --disable-sync --user-data-dir=profile --window-size=400,300 \
	--screenshot=shot.png "file://$PWD/page.html"
expect '(400, 300) (42, 128, 255)' /usr/bin/python3 -c 'from PIL import Image
shot = Image.open("shot.png").convert("RGB")
print(shot.size, shot.getpixel((50, 50)))'
