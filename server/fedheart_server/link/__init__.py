"""The server's end of the network: certificates, enrolment, and Flower's SuperLink."""
