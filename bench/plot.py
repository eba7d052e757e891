"""Each row's ratio as a bar, with a mark at its target."""

from html import escape
from typing import Any

LEFT, ONE, LINE, TOP = 150, 160, 22, 34
LONGEST = 3.2


def draw(results: dict[str, dict[str, Any]]) -> str:
    bottom = TOP + LINE * len(results)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="18">berth in baselines. The mark is the target.</text>',
        f'<path d="M{LEFT + ONE} {TOP - 4}V{bottom}" stroke="#bbb"/>',
        f'<text x="{LEFT + ONE}" y="{bottom + 14}" text-anchor="middle">1</text>',
    ]
    for number, (name, result) in enumerate(results.items()):
        top, ratio, target = TOP + LINE * number, result["ratio"], result["target"]
        width = ONE * min(ratio, LONGEST)
        colour = "#d08030" if target and ratio > target else "#4078b0"
        label_at = LEFT + max(width, ONE * (target or 0)) + 6
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{width:.0f}" height="15" fill="{colour}"/>',
            f'<text x="{label_at:.0f}" y="{top + 12}">{ratio:.2f}</text>',
        ]
        if target:
            parts.append(f'<path d="M{LEFT + ONE * target:.0f} {top - 2}v19" stroke="black"/>')
    size = f'width="{LEFT + ONE * LONGEST + 50:.0f}" height="{bottom + 22}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
