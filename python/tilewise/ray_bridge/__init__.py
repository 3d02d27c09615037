"""What `tilewise tune --ray` and `tilewise collect --ray` start. Nothing here is public.

The command keeps the search and the store. This package only carries its requests to
`tilewise worker` processes on a Ray cluster's nodes, and their replies back.
"""
