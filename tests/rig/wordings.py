"""Two bugs on each line of code, each as three reviewers might explain it. Written and labelled by a model."""
# ruff: noqa: E501

TWO_BUGS_ON_A_LINE = {
    "if token.expires_at < datetime.now():": [
        [
            ("Naive and aware datetimes are compared", "`expires_at` is stored in UTC with a timezone, while `datetime.now()` is naive local time. The comparison raises TypeError. Use `datetime.now(UTC)`."),
            ("Token expiry check uses local time", "datetime.now() has no timezone but the token's expiry is UTC, so on a server outside UTC tokens expire hours early or late. Compare against an aware UTC time."),
            ("Timezone mismatch in expiry comparison", "The code compares a timezone-aware value with a naive one. Pass `timezone.utc` to `now()` so that both sides are in UTC."),
        ],
        [
            ("Tokens without an expiry crash the check", "`expires_at` is None for service tokens, and comparing None raises TypeError, so every request with one returns 500. Guard against None first."),
            ("Missing None check on expires_at", "The column is nullable. When it is None the `<` comparison throws, and the request fails instead of being accepted."),
            ("expires_at can be null", "Service tokens never expire and have a null `expires_at`. Handle that case before the comparison, or it crashes."),
        ],
    ],
    "resp = requests.get(url)": [
        [
            ("HTTP request has no timeout", "`requests.get` waits forever by default. A slow upstream blocks the worker indefinitely, and the pool is soon exhausted. Pass `timeout=`."),
            ("fetch_avatar can hang forever", "No timeout is given, so an unresponsive host ties up the thread until the process restarts. Set a connect and read timeout."),
            ("Add a timeout to the download", "Without one, a server that accepts the connection and never answers will hang this call and block the worker."),
        ],
        [
            ("SSRF through the avatar URL", "`url` comes from the user's profile and is fetched by the server, so an attacker can reach internal hosts. Allow only public addresses."),
            ("User-controlled URL is fetched without validation", "An attacker can point it at internal services (server-side request forgery). Validate the host against an allow list."),
            ("Server-side request forgery in fetch_avatar", "The user supplies the address, and nothing stops a request to an internal host. Restrict the scheme and host."),
        ],
    ],
    "items.forEach(async (item) => { await store.save(item) })": [
        [
            ("forEach does not await its async callbacks", "The promises are discarded, so the function returns before the saves finish and rejections go unhandled. Use `for...of` or `Promise.all`."),
            ("Saves are fire-and-forget", "`forEach` ignores the promise that the callback returns. The handler responds with success before anything is saved, and a failure becomes an unhandled rejection."),
            ("Function resolves before items are saved", "Async callbacks passed to forEach are not awaited. Collect the promises with map and await Promise.all."),
        ],
        [
            ("The import is not atomic", "Each item is saved in its own transaction. A failure halfway leaves a partial import, which a retry then duplicates. Wrap the loop in one transaction."),
            ("Partial writes are left behind on failure", "If one save throws, the earlier rows stay committed. Run all saves in a single transaction and roll back."),
            ("Missing transaction around the batch", "An error in the middle leaves the database with a partial batch and no rollback."),
        ],
    ],
    "digest = hashlib.md5(password.encode()).hexdigest() == user.password_hash": [
        [
            ("Passwords are hashed with unsalted MD5", "MD5 is fast and broken, so a stolen table can be cracked by brute force in hours. Use bcrypt or argon2 with a salt."),
            ("Weak password hashing algorithm", "MD5 without a salt is open to rainbow tables and brute force. Switch to argon2, scrypt or bcrypt."),
            ("MD5 is not suitable for passwords", "Store them with a slow salted hash such as bcrypt; these can be cracked trivially."),
        ],
        [
            ("Hash comparison is not constant-time", "`==` stops at the first differing byte, so response timing reveals how much of the hash matched. Use `hmac.compare_digest`."),
            ("Timing attack on the login check", "Ordinary string equality exits early. Compare the digests in constant time with hmac.compare_digest."),
            ("Use compare_digest for the comparison", "A plain equality check on secrets has a timing side channel. A constant-time comparison closes it."),
        ],
    ],
    "pages = total // page_size": [
        [
            ("The last partial page is dropped", "Floor division gives 2 pages for 25 items at 10 a page, so the final five items can never be reached. Round up."),
            ("Page count rounds down", "When total is not a multiple of page_size, the remaining items on the last page are never shown. Use ceiling division."),
            ("Integer division undercounts pages", "With 25 items and a size of 10 this yields 2 instead of 3, hiding the last page. Use `math.ceil`."),
        ],
        [
            ("page_size of 0 raises ZeroDivisionError", "It comes straight from the query string, so `?page_size=0` returns a 500. Reject values below 1."),
            ("Unvalidated page size can divide by zero", "A client can send 0 in the query and crash the endpoint. Validate that it is positive."),
            ("Division by zero when page_size is 0", "Nothing validates the query parameter before it is used as the divisor."),
        ],
    ],
    "go func() { results[name] = probe(ctx, name) }()": [
        [
            ("Concurrent writes to the results map", "Several goroutines write the map with no mutex, which is a data race and makes the runtime panic. Guard it, or send results over a channel."),
            ("Data race on results", "Go maps are not safe for concurrent use; parallel writes abort with a fatal error. Protect the map with a sync.Mutex."),
            ("Map is mutated from many goroutines without a lock", "These unsynchronised writes race and can panic. Add a mutex around the assignment."),
        ],
        [
            ("Nothing waits for the probes to finish", "The function returns right after starting the goroutines, so the caller sees empty or incomplete results. Use a WaitGroup."),
            ("Results are returned before goroutines complete", "There is no `sync.WaitGroup`, so the map is usually still empty when it is returned. Wait for all probes."),
            ("Missing WaitGroup", "checkAll does not wait for its goroutines and returns incomplete results."),
        ],
    ],
}  # fmt: skip
