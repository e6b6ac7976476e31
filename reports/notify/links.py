"""The addresses of the pages that mail links to. Each is empty unless [web] url is set."""

from urllib.parse import quote, urlencode

from gpueff.settings.web import Web


def job_url(web: Web, job_id: str, cluster: str | None) -> str:
    """The job's page. It names the cluster, since the web host's own may have that id too."""
    return _url(web, "job", job_id, {"cluster": cluster} if cluster else {})


def group_url(web: Web, account: str, **query: str) -> str:
    return _url(web, "group", account, query)


def _url(web: Web, page: str, name: str, query: dict[str, str]) -> str:
    if not web.url:
        return ""
    return f"{web.url}/{page}/{quote(name, safe='')}?{urlencode(query)}".removesuffix("?")
