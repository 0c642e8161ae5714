# FilmTrust, from TAMMF's paper. It has no times.
{}
