from tests.seeds.rabbit_server import rabbitmq, rabbitmq_server

__all__ = ["rabbitmq", "rabbitmq_server"]
