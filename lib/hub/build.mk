# SHA-256 and SHA-1, to verify downloads. libcurl loads this library anyway.
LIBRARIES += -lcrypto
