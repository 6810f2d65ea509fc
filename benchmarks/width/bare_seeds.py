"""Each seed source straight on its library, read whole."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path


async def read(job, fetch):
    if job.get("sitemap"):
        return await _sitemap(job["urls"][0], datetime.fromisoformat(job["since"]).replace(tzinfo=UTC), fetch)
    if "urls" in job:
        return job["urls"]
    place = job["seeds"]
    match job.get("source") or Path(place).suffix:
        case "feed":
            from turbohtml.extract import feed

            return [entry.link for entry in feed((await fetch(place))[1].decode()).entries]
        case "sql":
            import sqlite3

            return [url for url, _ in sqlite3.connect(place).execute("SELECT url, section FROM seeds")]
        case "rabbitmq":
            return await _messages(place, job["max_pages"])
        case ".csv":
            return [row["url"] for row in csv.DictReader(Path(place).read_text().splitlines())]
        case ".jsonl":
            return [json.loads(line)["url"] for line in Path(place).read_text().splitlines()]
    return Path(place).read_text().split()


async def _sitemap(index, since, fetch):
    from xml.etree.ElementTree import fromstring

    space, urls = "{http://www.sitemaps.org/schemas/sitemap/0.9}", []
    for part in fromstring((await fetch(index))[1]):
        for entry in fromstring((await fetch(part.findtext(space + "loc")))[1]):
            if datetime.fromisoformat(entry.findtext(space + "lastmod")) >= since:
                urls.append(entry.findtext(space + "loc"))
    return urls


async def _messages(url, count):
    import asyncio

    import aiormq

    connection, messages = await aiormq.connect(url), asyncio.Queue()
    channel = await connection.channel()
    await channel.basic_consume(url.rpartition("=")[2], messages.put)
    taken = [await messages.get() for _ in range(count)]
    await channel.basic_ack(taken[-1].delivery_tag, multiple=True)
    await connection.close()
    return [message.body.decode() for message in taken]
